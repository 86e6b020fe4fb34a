"""Builds Triton offline, from its declared downloads. One wheel serves every GPU."""

import re
from dataclasses import replace
from pathlib import Path

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.base.records import read_code, read_user_text
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.recipes import pep517, torch_common
from rocm_wheels.recipes.plan import Plan, Project, Unpacked
from rocm_wheels.sandbox import layout

DISK_GIB = 12
# Otherwise MLIR's CMake files can find the SDK's LLVM through CMAKE_PREFIX_PATH.
OWN_LLVM_ONLY = "-DCMAKE_FIND_USE_CMAKE_ENVIRONMENT_PATH=FALSE"

_LLVM_PINS = {"cmake/llvm-hash.txt": r"\A\s*([0-9a-f]{8})", "cmake/llvm-info.json": r'"llvm_hash"\s*:\s*"([0-9a-f]{8})'}
_NVIDIA = "third_party/nvidia/CMakeLists.txt"
_NVIDIA_SANITIZER = "TritonNVIDIAGSanRuntime"
_AMD = "third_party/amd/backend"
_CODE_GENERATOR = "lib/libtriton_amd_codegen.so"


def prepare(sdk: Sdk, source: Path) -> Plan:
    # Nothing is done here: the tree may be AOTriton's, and only `build` is told where Triton lies in it.
    return Plan(commands=[])


def build(project: Project) -> Plan:
    top = Path(project.options.get("folder", ""))
    tree, inside = project.source / top, Path(layout.SOURCE, top)
    folder = setup_folder(project)
    llvm = archive(project, "llvm")
    revision = check_llvm_pin(tree, llvm)
    cmake_arguments = [OWN_LLVM_ONLY]
    environment = torch_common.environment(project) | offline_environment(project)
    environment["TRITON_HOME"] = f"{layout.WORK}/triton-home"
    files = {}
    if edited := _without_nvidia_sanitizer(tree / _NVIDIA):
        files[str((inside / _NVIDIA).relative_to(layout.WORK))] = edited
        cmake_arguments.append("-DTRITON_GSAN_CLANGXX=/usr/bin/false")
    first, members = [], []
    if (tree / _AMD / "codegen/CMakeLists.txt").is_file():
        first = _build_code_generator(inside / _AMD, llvm, revision, cmake_arguments)
        environment["TRITON_AMD_CODEGEN_PATH"] = f"{inside}/{_AMD}/{_CODE_GENERATOR}"
        members.append(f"triton/backends/amd/{_CODE_GENERATOR}")
    environment["TRITON_APPEND_CMAKE_ARGS"] = " ".join(cmake_arguments)
    # pyproject.toml asks for the cmake and ninja wheels, but the build environment has those programs already.
    plan = pep517.build(replace(project, gfx=()), environment, check_requirements=False, folder=str(folder))
    return replace(plan, commands=[*first, *plan.commands], files={**plan.files, **files}, required_members=members)


def setup_folder(project: Project) -> Path:
    """Up to 3.3, setup.py lies in python/."""
    top = Path(project.options.get("folder", ""))
    for folder in (top / "python", top):
        if (project.source / folder / "setup.py").is_file():
            return folder
    raise UserError(
        f"the source of Triton has neither {top / 'setup.py'} nor {top / 'python/setup.py'}. "
        "Give the top folder of a checkout, with its submodules."
    )


def offline_environment(project: Project) -> dict[str, str]:
    # Upstream asks git for this suffix, and a locked tree is no repository.
    _, plus, suffix = project.options.get("version", "").partition("+")
    return {
        "TRITON_WHEEL_VERSION_SUFFIX": plus + suffix,
        "JSON_SYSPATH": archive(project, "json").folder,
        "LLVM_SYSPATH": archive(project, "llvm").folder,
        # The profiler needs NVIDIA's CUPTI headers.
        "TRITON_BUILD_PROTON": "OFF",
        "TRITON_BUILD_WITH_CCACHE": "OFF",
        "TRITON_OFFLINE_BUILD": "1",
    }


def archive(project: Project, name: str) -> Unpacked:
    if name not in project.archives:
        raise UserError(
            f"Triton needs its {name} archive, and a build downloads nothing. Pin it with `rocm-wheels lock`."
        )
    return project.archives[name]


def check_llvm_pin(tree: Path, llvm: Unpacked) -> str:
    """Returns the LLVM revision that Triton pins, and refuses another, with which the build would fail much later."""
    for name, pattern in _LLVM_PINS.items():
        if pin := re.search(pattern, read_code(tree / name)):
            if pin[1] not in llvm.archive_name:
                raise UserError(
                    f"this Triton needs LLVM {pin[1]} ({name}), and the lock has {printable(llvm.archive_name)}. "
                    "Lock a revision with the same LLVM: `rocm-wheels lock --source triton=REF`."
                )
            return pin[1]
    raise UserError(f"the source of Triton names no LLVM revision in {' or '.join(_LLVM_PINS)}. Restore that file.")


def _without_nvidia_sanitizer(file: Path) -> str:
    """Returns the CMake file without NVIDIA's sanitizer, or "" if it has none.

    The sanitizer needs CUDA's headers, and not every version has an option to turn it off.
    """
    text = read_user_text(file) if file.is_file() else ""
    if _NVIDIA_SANITIZER not in text:
        return ""
    text = re.sub(rf"add_dependencies\(\s*\w+\s+{_NVIDIA_SANITIZER}\s*\)", "", text)
    return re.sub(rf"({_NVIDIA_SANITIZER})\s+ALL\b", r"\1", text)


def _build_code_generator(backend: Path, llvm: Unpacked, revision: str, arguments: list[str]) -> list[list[str]]:
    """Builds the code generator library that AMD's back end needs from Triton 3.9 on. Upstream downloads it."""
    folder = f"{layout.WORK}/amd-codegen"
    configure = ["cmake", "-GNinja", "-S", f"{backend}/codegen", "-B", folder, *arguments]
    configure += [
        "-DCMAKE_BUILD_TYPE=Release",
        f"-DCMAKE_INSTALL_PREFIX={backend}",
        f"-DLLVM_DIR={llvm.folder}/lib/cmake/llvm",
        f"-DTRITON_AMD_LLVM_REVISION={revision}",
    ]
    return [configure, ["cmake", "--build", folder, "--target", "install"]]
