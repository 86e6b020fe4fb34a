"""Builds any PEP 517 project against ROCm."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from rocm_wheels.base.records import read_code
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.recipes.plan import Plan, Project
from rocm_wheels.sandbox import layout

DISK_GIB = 2

PRETENDED_VERSION = "SETUPTOOLS_SCM_PRETEND_VERSION"
TARGET_LIST = "gpu-targets.lst"
_EVERY_FILE = "graft .\n"
# The user's value for one of these variables is appended to ours. For any other variable, it replaces ours.
_ADDED_TO = ("CMAKE_ARGS", "CPPFLAGS", "CXXFLAGS", "HIPCC_COMPILE_FLAGS_APPEND", "HIPFLAGS")
# The front end's own check also covers all that torch requires. torch's pins, such as sympy's in 2.6, do not matter for
# compiling against it, and the rules' one list of packages cannot meet those of every torch.
_CHECK_UP_TO_TORCH = """
import json, sys, build
from packaging.requirements import Requirement
chains = build.ProjectBuilder(sys.argv[1]).check_dependencies("wheel", json.loads(sys.argv[2]))
if unmet := [" -> ".join(it) for it in chains if "torch" not in (Requirement(each).name for each in it[:-1])]:
    sys.exit("ERROR Unmet dependencies: " + ", ".join(sorted(unmet)))
"""


def prepare(sdk: Sdk, source: Path) -> Plan:
    return Plan(commands=[])


def build(
    project: Project,
    environment: Mapping[str, str] | None = None,
    *,
    check_requirements: bool = True,
    config_settings: Mapping[str, str] | None = None,
    folder: str = "",
) -> Plan:
    """The arguments after `project` are for recipes that extend this one. `folder` holds the project's setup.py."""
    merged = merge_environments(rocm_environment(project), _torch_abi(project), environment or {}, project.env)
    # Run from /, or Python would import the project's own `build.py` or `packaging/` in place of the build tools.
    python, top = ["env", "-C", "/", layout.PYTHON], str(PurePosixPath(layout.SOURCE, folder))
    settings = {**_fixed_folder(project, folder), **(config_settings or {}), **project.config_settings}
    command = [*python, "-m", "build", "--wheel", "--no-isolation", f"--outdir={layout.DIST}"]
    command += [f"--config-setting={name}={value}" for name, value in settings.items()]
    has_torch = "torch" in project.wheels
    command += [] if check_requirements and not has_torch else ["--skip-dependency-check"]
    checks = (
        [[*python, "-c", _CHECK_UP_TO_TORCH, top, json.dumps(settings)]] if check_requirements and has_torch else []
    )
    return Plan([*checks, [*command, top]], merged, target_list_file(project) | _tracked_files(project, folder))


def merge_environments(*environments: Mapping[str, str]) -> dict[str, str]:
    merged: dict[str, str] = {}
    for environment in environments:
        for name, value in environment.items():
            merged[name] = f"{merged[name]} {value}".strip() if name in _ADDED_TO and name in merged else value
    return merged


def target_list_file(project: Project) -> dict[str, str]:
    return {TARGET_LIST: "".join(f"{target}\n" for target in project.gfx)}


def _tracked_files(project: Project, folder: str) -> dict[str, str]:
    """Stands in for setuptools-scm, which would ask git for the data files. A tree here holds only such files."""
    top = project.source / folder
    if PRETENDED_VERSION not in project.env or (top / "PKG-INFO").exists():
        return {}
    manifest = PurePosixPath(layout.SOURCE, folder, "MANIFEST.in").relative_to(layout.WORK)
    return {str(manifest): _EVERY_FILE + read_code(top / manifest.name).removeprefix(_EVERY_FILE)}


def _fixed_folder(project: Project, folder: str) -> dict[str, str]:
    """Gives meson-python a fixed build folder. Its default is random, and only a config setting changes it."""
    try:
        declared = tomllib.loads((project.source / folder / "pyproject.toml").read_text(encoding="utf-8"))
        is_meson = declared["build-system"]["build-backend"] == "mesonpy"
    except (OSError, LookupError, TypeError, ValueError):
        # Either the project has only a setup.py, or its pyproject.toml is broken and the build will say so.
        return {}
    is_chosen = {"build-dir", "builddir"} & project.config_settings.keys()
    return {"build-dir": f"{layout.WORK}/meson"} if is_meson and not is_chosen else {}


def _torch_abi(project: Project) -> dict[str, str]:
    """Makes clang mangle names as torch does, like GCC and clang 17. Otherwise an extension links but cannot load."""
    if "torch" not in project.wheels or project.sdk.gcc:
        return {}
    # torch's extension builder passes on CPPFLAGS but not CXXFLAGS, and neither to hipcc.
    return dict.fromkeys(("CPPFLAGS", "CXXFLAGS", "HIPFLAGS", "HIPCC_COMPILE_FLAGS_APPEND"), "-fclang-abi-compat=17")


def rocm_environment(project: Project) -> dict[str, str]:
    sdk = project.sdk
    semicolons = ";".join(project.gfx)
    cmake_lists = ("CMAKE_HIP_ARCHITECTURES", "GPU_TARGETS", "AMDGPU_TARGETS") if project.gfx else ()
    return {
        "ROCM_PATH": sdk.rocm_path,
        "ROCM_HOME": sdk.rocm_path,
        "HIP_PLATFORM": "amd",
        "HIP_DEVICE_LIB_PATH": sdk.device_libs,
        "PYTHONUNBUFFERED": "1",
        "PIP_NO_INDEX": "1",
        # scikit-build-core's default is a random folder, in which no compile would ever hit the cache.
        "SKBUILD_BUILD_DIR": f"{layout.WORK}/cmake",
        # Each consumer has its own syntax for the target list.
        "PYTORCH_ROCM_ARCH": semicolons,
        "GPU_TARGETS": semicolons,
        "GPU_ARCHS": semicolons,
        "AMDGPU_TARGETS": semicolons,
        "HCC_AMDGPU_TARGET": ",".join(project.gfx),
        # Unquoted, since many a setup.py splits this at spaces.
        "CMAKE_ARGS": " ".join(f"-D{name}={semicolons}" for name in cmake_lists),
        # rocm_agent_enumerator prints this file, so tools that ask for the host's GPUs get the list.
        "ROCM_TARGET_LST": f"{layout.WORK}/{TARGET_LIST}",
    }
