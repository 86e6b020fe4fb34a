"""Builds PyTorch from upstream's source, with either of its build back ends."""

from dataclasses import replace
from pathlib import Path

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.base.records import read_code
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.recipes import pep517, torch_common
from rocm_wheels.recipes.plan import Plan, Project
from rocm_wheels.recipes.torch_hipify import HIPIFY_NEEDS
from rocm_wheels.recipes.torch_preloads import read_preloads
from rocm_wheels.sandbox import layout

DISK_GIB = 20
PREPARE_NEEDS = HIPIFY_NEEDS

HIPIFY = "tools/amd_build/build_amd.py"
ROCM_INIT = "torch/_rocm_init.py"
_NNPACK_SETTINGS = "nnpack.cmake"

# Imports the built torch, since a library that links can still fail to load, and so can a preloaded one.
_CHECK_IMPORT = """
import glob, sys, tempfile, zipfile
for wheel in glob.glob(sys.argv[1] + "/*.whl"):
    with zipfile.ZipFile(wheel) as file, tempfile.TemporaryDirectory(dir=sys.argv[1]) as folder:
        if missing := set(sys.argv[2:]) - set(file.namelist()):
            sys.exit(f"the wheel lacks {', '.join(missing)}, and so cannot be imported.")
        file.extractall(folder)
        sys.path.insert(0, folder)
        import torch
        if not torch.version.hip:
            sys.exit("torch was built without ROCm. The log says which part of the SDK CMake did not find.")
"""
_CHECK_VERSION = """
import glob, sys, zipfile
for wheel in glob.glob(sys.argv[1] + "/*.whl"):
    exec(zipfile.ZipFile(wheel).read("torch/version.py"), version := {})
    if not version.get("hip"):
        sys.exit("torch was built without ROCm. The log says which part of the SDK CMake did not find.")
"""


def check_source(source: Path) -> None:
    if not (source / HIPIFY).is_file():
        raise UserError(f"the source of torch has no {HIPIFY}. Give the top folder of a PyTorch checkout.")


def prepare(sdk: Sdk, source: Path) -> Plan:
    check_source(source)
    # Some trees clone NCCL whatever USE_CUDA says, unless its folder is there.
    return Plan([["mkdir", "-p", "third_party/nccl"], [sdk.python, HIPIFY]])


def build(project: Project) -> Plan:
    # NNPACK downloads six unless this is set. It only extends Python's path, and the venv has six.
    files = {_NNPACK_SETTINGS: f'set(PYTHON_SIX_SOURCE_DIR "{layout.VENV}")\n'}
    members = []
    requirements = triton_requirement(project)
    if project.sdk.site_packages:
        check_calls_rocm_init(project)
        preloads = read_preloads(project.sdk_folder.resolve().parent)
        files[str(Path(layout.SOURCE, ROCM_INIT).relative_to(layout.WORK))] = preloads.module()
        members.append(ROCM_INIT)
        requirements.insert(0, f"rocm[libraries]=={preloads.version}")
    plan = pep517.build(
        project,
        _environment(project) | {"PYTORCH_EXTRA_INSTALL_REQUIREMENTS": "|".join(requirements)},
        # pyproject.toml asks for the cmake and ninja wheels, but the build environment has those programs already.
        check_requirements=False,
        config_settings=forced_into_wheel(project, members),
    )
    # If the SDK came as wheels, users rely on _rocm_init.py to find its libraries, so check without LD_LIBRARY_PATH.
    as_installed = ["env", "-u", "LD_LIBRARY_PATH"] if project.sdk.site_packages else []
    check = _CHECK_VERSION if project.has_placeholders else _CHECK_IMPORT
    return replace(
        plan,
        commands=[*plan.commands, [*as_installed, layout.PYTHON, "-I", "-c", check, layout.DIST, *members]],
        files={**plan.files, **files},
        required_members=members,
    )


def forced_into_wheel(project: Project, members: list[str]) -> dict[str, str]:
    """Returns the config settings that make scikit-build-core ship these files, although .gitignore lists them."""
    forced = members if "scikit_build_core" in read_code(project.source / "pyproject.toml") else []
    return {f"wheel.force-include.{member}": member for member in forced}


def settings(project: Project) -> dict[str, str]:
    """Returns the variables for torch's build that are the same on Linux and Windows."""
    aotriton = project.archives.get("aotriton")
    attention = "ON" if aotriton else "OFF"
    environment = torch_common.environment(project) | {
        "USE_ROCM": "ON",
        "USE_CUDA": "OFF",
        "USE_MPI": "OFF",
        "USE_NUMA": "OFF",
        "USE_FLASH_ATTENTION": attention,
        "USE_MEM_EFF_ATTENTION": attention,
        "USE_CCACHE": "OFF",
        "BUILD_TEST": "0",
        "PYTORCH_BUILD_VERSION": torch_common.version(project),
        "PYTORCH_BUILD_NUMBER": "1",
    }
    return environment | ({"AOTRITON_INSTALLED_PREFIX": aotriton.folder} if aotriton else {})


def _environment(project: Project) -> dict[str, str]:
    environment = settings(project) | torch_common.rccl_settings(project)
    environment |= {
        # This is the SDK's OpenBLAS, or else that of the layer `torch`. Naming it keeps torch from silently building
        # without one.
        "BLAS": "OpenBLAS",
        # torch forwards only variables with a few prefixes to CMake. This one makes NNPACK's project include our file.
        "CMAKE_PROJECT_NNPACK_INCLUDE": f"{layout.WORK}/{_NNPACK_SETTINGS}",
        # Where PyTorch's own tools look for generated files.
        "SKBUILD_BUILD_DIR": f"{layout.SOURCE}/build",
    }
    # The SDK's headers include libdrm's, and the profiler includes roctracer's by bare names.
    flags = _folder_flags(project, "-I", "lib/rocm_sysdeps/include", "include/roctracer")
    if not project.sdk.gcc:
        # PyTorch passes this flag only for HIP files, and clang must mangle host files' names in the same way.
        flags.append("-fclang-abi-compat=17")
    environment["CXXFLAGS"] = " ".join([*environment.get("CXXFLAGS", "").split(), *flags])
    environment["LDFLAGS"] = " ".join(_folder_flags(project, "-L", "lib/rocm_sysdeps/lib"))
    return environment


def _folder_flags(project: Project, flag: str, *folders: str) -> list[str]:
    return [f"{flag}{project.sdk.rocm_path}/{name}" for name in folders if (project.sdk_folder / name).is_dir()]


def triton_requirement(project: Project) -> list[str]:
    """Triton may rename itself and extend its version, so only its wheel can say what to pin."""
    pins = [f"{name}=={wheel.version}" for name, wheel in project.wheels.items() if "triton" in name.split("-")]
    if len(pins) > 1:
        raise UserError(f"torch's dependencies hold more than one Triton: {', '.join(pins)}. Keep one.")
    return pins


def check_calls_rocm_init(project: Project) -> None:
    if "_rocm_init" not in read_code(project.source / "torch/__init__.py"):
        raise UserError(
            f"torch {printable(torch_common.version(project))} never imports _rocm_init, so it cannot find an SDK "
            "that came as wheels. Use torch 2.8 or later, or lock the SDK's tarball with `rocm-wheels lock --tarball`."
        )
