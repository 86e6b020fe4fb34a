"""Builds PyTorch, with the DLLs that it needs beside its own."""

from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.recipes import torch
from rocm_wheels.recipes.plan import Plan
from rocm_wheels.recipes.torch_preloads import read_preloads
from rocm_wheels.recipes.windows import aotriton, pep517
from rocm_wheels.recipes.windows.project import Project

DISK_GIB = torch.DISK_GIB

_OPENMP = "libomp140.x86_64.dll"
_NNPACK_SETTINGS = "nnpack.cmake"


def prepare(python: str, source: Path) -> Plan:
    torch.check_source(source)
    # Some trees clone NCCL whatever USE_CUDA says, unless its folder is there.
    return Plan([[python, "-B", torch.HIPIFY]], files={f"{source.name}/third_party/nccl/.keep": ""})


def build(project: Project) -> Plan:
    torch.check_calls_rocm_init(project)
    preloads = read_preloads(Path(project.sdk.site_packages), windows=True)
    requirements = [f"rocm[libraries]=={preloads.version}", *torch.triton_requirement(project)]
    libraries = _libraries(project)
    members = [torch.ROCM_INIT, *(f"torch/lib/{library.name}" for library in libraries)]
    environment = _environment(project) | {"PYTORCH_EXTRA_INSTALL_REQUIREMENTS": "|".join(requirements)}
    plan = pep517.build(project, environment, torch.forced_into_wheel(project, members))
    copies = [["cmake", "-E", "copy", it.as_posix(), f"torch/lib/{it.name}"] for it in libraries]
    files = {
        f"{project.source.name}/{torch.ROCM_INIT}": preloads.module(),
        # NNPACK downloads six unless this is set.
        _NNPACK_SETTINGS: f'set(PYTHON_SIX_SOURCE_DIR "{project.site_packages.as_posix()}")\n',
    }
    return Plan([*copies, *plan.commands], plan.environment, {**plan.files, **files}, required_members=members)


def _environment(project: Project) -> dict[str, str]:
    distributed = "ON" if project.libuv else "OFF"
    return (
        torch.settings(project)
        | pep517.LINUX_FEATURES
        | {
            "CMAKE_PROJECT_NNPACK_INCLUDE": (project.places.work / _NNPACK_SETTINGS).as_posix(),
            "SKBUILD_BUILD_DIR": (project.source / "build").as_posix(),
            "USE_DISTRIBUTED": distributed,
            "USE_GLOO": distributed,
        }
    )


def _libraries(project: Project) -> list[Path]:
    """Returns the DLLs to copy into the wheel, which neither torch's build nor the user's machine supplies."""
    # Visual Studio keeps the OpenMP DLL among its debug libraries, with a copy for each CPU and kind of Windows.
    found = sorted(project.redistributables.rglob(_OPENMP), key=lambda it: ("onecore" in it.parts, it))
    if not found:
        raise UserError(
            f"torch needs {_OPENMP}, and {project.redistributables} has none. "
            "Install the C++ workload of Visual Studio 2022 or later."
        )
    libraries = found[:1]
    if project.libuv:
        libraries.append(project.libuv / "bin/uv.dll")
        if not libraries[-1].is_file():
            raise UserError(f"there is no {libraries[-1]}. Install libuv as a DLL there, or unset libuv_ROOT.")
    if prefix := project.archives.get("aotriton"):
        libraries += [Path(prefix.folder, "lib", name) for name in aotriton.LIBRARIES]
    return libraries
