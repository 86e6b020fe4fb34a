"""Builds one part of AOTriton: either the library, for all requested GPUs, or the kernel images for one GPU."""

import json
import re
from pathlib import Path

from rocm_wheels.base.aotriton_table import PACKS, TRADE_NAMES, Version, packs_by_processor
from rocm_wheels.base.errors import UserError
from rocm_wheels.base.records import read_code
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.compiling.launcher.settings import IN_KERNEL
from rocm_wheels.recipes import pep517, torch_common
from rocm_wheels.recipes.plan import Plan, Project
from rocm_wheels.sandbox import layout

DISK_GIB = 10

_BUILD = f"{layout.WORK}/cmake"
_VENV = f"{layout.WORK}/aotriton-venv"
_OFFLINE = "aotriton_offline.py"
_RUN_OFFLINE = [layout.PYTHON, "-I", f"{layout.WORK}/{_OFFLINE}"]
_USE_INSTALLED_TRITON = "AOTRITON_INHERIT_SYSTEM_SITE_TRITON"
_FIRST_WITH_PROCESSOR_NAMES = (0, 10, 0)
_NO_HASH = "unknown"
# The CMake settings that `cmake_args` must not change, or the parts would not fit together, each with the advice that
# the error gives.
_DECIDED = {
    "TARGET_GPUS": "Use --//config:gfx",
    "AOTRITON_TARGET_ARCH": "Use --//config:gfx",
    "AOTRITON_OVERRIDE_TARGET_GPUS": "Use --//config:gfx",
    "AOTRITON_NAME_SUFFIX": "Use `name_suffix`",
    "AOTRITON_NO_PYTHON": "Use `python_bindings`",
    "AOTRITON_USE_LOCAL_TRITON_WHEEL": "Use `triton_wheel`",
    _USE_INSTALLED_TRITON: "Use `triton_wheel`",
    "AOTRITON_NOIMAGE_MODE": "Leave it out",
    "CMAKE_INSTALL_PREFIX": "Leave it out",
    "VENV_DIR": "Leave it out",
}


def prepare(sdk: Sdk, source: Path) -> Plan:
    return Plan(commands=[])


def build(project: Project) -> Plan:
    cmake_lists = read_code(project.source / "CMakeLists.txt")
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_INSTALL_PREFIX": layout.PREFIX,
        "HIP_PLATFORM": "amd",
        "Python3_EXECUTABLE": layout.PYTHON,
        "VENV_DIR": _VENV,
        "GIT_EXECUTABLE": f"{_VENV}/git",
        # Otherwise AOTriton would put ccache in front of our launcher.
        "CCACHE_FOUND": "OFF",
        # No time limit: a kernel whose compile timed out would be shipped as an empty image.
        "AOTRITON_GPU_BUILD_TIMEOUT": "0",
    } | target_settings(project, version_of(project.source))
    commands = [[*_RUN_OFFLINE, "set-up", _VENV]]
    if project.options["part"] == "library":
        commands += [_configure(project, settings | library_settings(project)), *_install_library()]
    else:
        _check_image_inputs(project)
        commands.append([*_RUN_OFFLINE, "hand-over-kernels", _VENV, f"{layout.TOOLS}/kernel", IN_KERNEL])
        settings |= {"AOTRITON_NOIMAGE_MODE": "OFF", "AOTRITON_NO_PYTHON": "ON"}
        if _USE_INSTALLED_TRITON in cmake_lists:
            settings[_USE_INSTALLED_TRITON] = "ON"
        else:
            commands.append([*_RUN_OFFLINE, "hollow-out-triton"])
        commands += [_configure(project, settings), *_install_images(project.source)]
    base = pep517.build(project, torch_common.environment(project) | environment(project))
    files = {**base.files, _OFFLINE: Path(__file__).with_name(_OFFLINE).read_text(encoding="utf-8")}
    return Plan(commands, base.environment, files, installs_prefix=True, expects_hip=False)


def version_of(source: Path) -> Version:
    cmake_lists = read_code(source / "CMakeLists.txt")
    numbers = dict(re.findall(r"^\s*set\(AOTRITON_VERSION_(MAJOR|MINOR|PATCH)_INT\s+(\d+)\)", cmake_lists, re.M))
    if len(numbers) < 3:
        raise UserError("the source has no AOTriton version in CMakeLists.txt at its top. Is it AOTriton's checkout?")
    return tuple(int(numbers[part]) for part in ("MAJOR", "MINOR", "PATCH"))


def _dotted(version: Version) -> str:
    return ".".join(map(str, version))


def target_settings(project: Project, version: Version) -> dict[str, str]:
    """Returns the CMake setting for the GPU list, and refuses unsupported GPUs, which upstream silently drops."""
    served = packs_by_processor(version)
    if not served:
        raise UserError(f"the source is AOTriton {_dotted(version)}. Use {_dotted(min(PACKS))} or later.")
    unserved = [processor for processor in project.gfx if processor not in served]
    if unserved or not project.gfx:
        raise UserError(
            f"the source is AOTriton {_dotted(version)}, which has no kernels for "
            f"{', '.join(unserved) or 'an empty list of targets'}. Change --//config:gfx, or use another AOTriton. "
            f"It serves {', '.join(served)}."
        )
    if version < _FIRST_WITH_PROCESSOR_NAMES:
        return {"TARGET_GPUS": ";".join(TRADE_NAMES[processor] for processor in project.gfx)}
    return {"AOTRITON_TARGET_ARCH": ";".join(project.gfx)}


def environment(project: Project) -> dict[str, str]:
    return {
        # AOTriton only copies these two into its output. The lock has the commit, but not git's hash of the tree.
        "AOTRITON_CI_SUPPLIED_SHA1": project.options.get("commit") or _NO_HASH,
        "AOTRITON_GIT_TREESHA1": _NO_HASH,
        # Despite its name, pip takes this as the value of "build isolation", so 0 turns that off.
        "PIP_NO_BUILD_ISOLATION": "0",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "TRITON_HIP_LLD_PATH": f"{project.sdk.llvm_bin}/ld.lld",
    }


def _configure(project: Project, settings: dict[str, str]) -> list[str]:
    return ["cmake", "-S", layout.SOURCE, "-B", _BUILD, "-G", "Ninja", *cmake_arguments(project, settings)]


def cmake_arguments(project: Project, settings: dict[str, str]) -> list[str]:
    extra: list[str] = json.loads(project.options.get("cmake_args") or "[]")
    for argument in extra:
        name = re.split("[:=]", argument.removeprefix("-D").strip())[0]
        if name in _DECIDED:
            raise UserError(f"`cmake_args` has {argument!r}, and the build sets {name} itself. {_DECIDED[name]}.")
    return [*(f"-D{name}={value}" for name, value in settings.items()), *extra]


def library_settings(project: Project) -> dict[str, str]:
    suffix = project.options.get("name_suffix", "")
    if not re.fullmatch(r"\w*", suffix, re.ASCII):
        raise UserError(f"`name_suffix` is {suffix!r}. It ends a C++ name, so use only letters, digits and _.")
    if suffix.upper() in ("0", "N", "NO", "OFF", "FALSE", "IGNORE", "NOTFOUND"):
        raise UserError(f"`name_suffix` is {suffix!r}, which CMake takes for no suffix. Choose another.")
    settings = {"AOTRITON_NOIMAGE_MODE": "ON", "AOTRITON_NO_PYTHON": "ON", "AOTRITON_NAME_SUFFIX": suffix}
    if project.options.get("python_bindings"):
        # Leave torch out unless it is given: only a few bindings need it, and torch is built against this library.
        settings |= {"AOTRITON_NO_PYTHON": "OFF", "AOTRITON_USE_TORCH": "ON" if "torch" in project.wheels else "OFF"}
    return settings


def _install_library() -> list[list[str]]:
    # The installed CMake package names the prefix by its absolute path, so make that relative.
    relocate = ["sed", "-i", f"s|{layout.PREFIX}|${{CMAKE_CURRENT_LIST_DIR}}/../../..|g", "{}", "+"]
    return [
        ["cmake", "--build", _BUILD, "--target", "install"],
        ["find", layout.PREFIX, "-path", "*/lib/cmake/aotriton/*.cmake", "-exec", *relocate],
    ]


def _check_image_inputs(project: Project) -> None:
    if len(project.gfx) != 1:
        raise UserError(f"a build of AOTriton's images takes one processor, not {', '.join(project.gfx)}.")
    if "triton" not in project.wheels:
        raise UserError(
            "AOTriton's images need a wheel of the project `triton`, and have "
            f"{', '.join(name for name in project.wheels if 'triton' in name) or 'none'}. Give one in `triton_wheel`."
        )
    compiler, llvm = (
        re.search(r"^\s*([^#\s].*)", read_code(project.source / f"third_party/flydsl-{name}.txt"), re.M)
        for name in ("compiler", "llvm")
    )
    # Bazel's analysis normally refuses this earlier, but only if the lock records the source's `obstacle`.
    if compiler and (llvm or "flydsl" not in project.wheels):
        raise UserError(
            f"this AOTriton compiles some kernels with {compiler[1].strip()}"
            f"{', built against an LLVM of its own' if llvm else ''}, and the build has no such wheel. Pin an AOTriton "
            "before 0.14 with `rocm-wheels lock --source aotriton=REF`, or pass --//config:flash_attention=off."
        )


def _install_images(source: Path) -> list[list[str]]:
    """Builds only the images' target, since `install` would also compile the library's thousands of files."""
    for folder in ("v3src", "v2src"):
        cmake_lists = read_code(source / folder / "CMakeLists.txt")
        if target := re.search(r"^\s*add_custom_target\((aotriton_kernel_storage_v\d+)\b", cmake_lists, re.M):
            images = f"{layout.PREFIX}/lib/aotriton.images"
            return [
                ["cmake", "--build", _BUILD, "--target", target[1]],
                ["cmake", "-E", "copy_directory", f"{_BUILD}/{folder}/aotriton.images", images],
                # The .nsv files only list which files of the build folder went into each zip file.
                ["find", images, "-name", "*.nsv", "-delete"],
            ]
    raise UserError(
        "this AOTriton has no CMake target aotriton_kernel_storage_v* in v3src or v2src, so its images cannot be "
        "built apart. Use another AOTriton, or pass --//config:flash_attention=off."
    )
