"""Builds triton-windows offline, with no ROCm settings. It uses MSVC, which also compiled Triton's prebuilt LLVM."""

from rocm_wheels.recipes import pep517 as on_linux
from rocm_wheels.recipes import triton
from rocm_wheels.recipes.plan import Plan
from rocm_wheels.recipes.windows import pep517
from rocm_wheels.recipes.windows.project import Project

DISK_GIB = triton.DISK_GIB


def build(project: Project) -> Plan:
    folder = triton.setup_folder(project)
    llvm = triton.archive(project, "llvm")
    triton.check_llvm_pin(project.source, llvm)
    environment = triton.offline_environment(project) | {
        "CC": "cl",
        "CXX": "cl",
        "DISTUTILS_USE_SDK": "1",
        "LLVM_BUILD_DIR": llvm.folder,
        "LLVM_INCLUDE_DIRS": f"{llvm.folder}/include",
        "LLVM_LIBRARY_DIR": f"{llvm.folder}/lib",
        "PIP_NO_INDEX": "1",
        "TRITON_APPEND_CMAKE_ARGS": triton.OWN_LLVM_ONLY,
        "TRITON_HOME": project.places.temporary.as_posix(),
        # The fork calls itself triton-windows, and torch requires `triton` on both systems.
        "TRITON_WHEEL_NAME": "triton",
    }
    command = pep517.command(project, project.config_settings, folder.as_posix())
    return Plan([command], on_linux.merge_environments(environment, project.env))
