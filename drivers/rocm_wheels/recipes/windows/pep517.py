"""Builds any PEP 517 project with the SDK's clang-cl, in MSVC's environment."""

from collections.abc import Mapping

from rocm_wheels.recipes import pep517
from rocm_wheels.recipes.plan import Plan
from rocm_wheels.recipes.windows.project import Project

DISK_GIB = pep517.DISK_GIB
# recipes/torch_common.py turns these on. The profiler needs roctracer, and on Windows Gloo needs libuv.
LINUX_FEATURES = {"USE_GLOO": "OFF", "USE_KINETO": "OFF"}


def build(
    project: Project, environment: Mapping[str, str] | None = None, forced: Mapping[str, str] | None = None
) -> Plan:
    """`environment` and `forced`, the back end's config settings, are for recipes that extend this one."""
    merged = pep517.merge_environments(rocm_environment(project), environment or {}, project.env)
    settings = {**(forced or {}), **project.config_settings}
    return Plan([command(project, settings)], merged, pep517.target_list_file(project))


def command(project: Project, settings: Mapping[str, str], folder: str = ".") -> list[str]:
    # Projects ask for the ninja wheel, and the machine has that program instead.
    options = ["--wheel", "--no-isolation", "--skip-dependency-check", f"--outdir={project.places.dist.as_posix()}"]
    options += [f"--config-setting={name}={value}" for name, value in settings.items()]
    return [project.python, "-P", "-m", "build", *options, folder]


def rocm_environment(project: Project) -> dict[str, str]:
    compiler = f"{project.sdk.llvm_bin}/clang-cl.exe"
    return pep517.rocm_environment(project) | {
        "CC": compiler,
        "CXX": compiler,
        # CMake's default generator, Visual Studio, would ignore CC and CXX.
        "CMAKE_GENERATOR": "Ninja",
        "CMAKE_PREFIX_PATH": f"{project.sdk.rocm_path}/lib/cmake",
        # setuptools would set MSVC up anew, and torch's extension builder refuses that.
        "DISTUTILS_USE_SDK": "1",
        "HIP_CLANG_PATH": project.sdk.llvm_bin,
        "ROCM_TARGET_LST": (project.places.work / pep517.TARGET_LIST).as_posix(),
        "SKBUILD_BUILD_DIR": project.places.build.as_posix(),
    }
