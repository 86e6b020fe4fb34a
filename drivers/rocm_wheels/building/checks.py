"""Checks before a build that it can produce the requested GPU code, and after it that it left one wheel."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.processes import run
from rocm_wheels.base.requests import BuildRequest, real_name
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox
from rocm_wheels.sandbox.venv import wheels_by_project
from rocm_wheels.stacks.rocm_libraries import layers_advice, missing_libraries
from rocm_wheels.wheel.reader import open_wheel
from rocm_wheels.wheel.supplied import is_rocm_library

_TORCH_GUIDE = "see docs/guides/packages.md#extensions-of-torch"
_NOT_LOADED = re.compile(r"(lib[\w-]+\.so)[.\d]*(?=: cannot open shared object file)")


def check_torch(request: BuildRequest) -> None:
    """Refuses a torch that the build cannot use, from what its wheel says."""
    wheels, sdk = wheels_by_project(request.wheels), request.rootfs.sdk
    if not (torch := wheels.get("torch")) or not request.gfx:
        return
    try:
        if _is_prebuilt(torch):
            check_torch_wheel(torch, sdk.rocm_version, has_rocm_package=bool(sdk.site_packages) or "rocm" in wheels)
        else:
            _rocm_of_torch(torch)
    except UserError as error:
        raise UserError(f"{request.label}: {error}") from error


def check_torch_wheel(wheel: Path, rocm_version: str, *, has_rocm_package: bool = False) -> None:
    """Refuses a prebuilt torch that a stack with this ROCm cannot build an extension for.

    `has_rocm_package` says whether the build has AMD's Python package `rocm`, as it does if the SDK came as wheels.
    """
    theirs = _rocm_of_torch(wheel)
    if (major := theirs.partition(".")[0]) != (our_major := rocm_version.partition(".")[0]):
        raise UserError(
            f"{wheel.name} is for ROCm {theirs}, and this stack has ROCm {rocm_version}. An extension must be built "
            f"with the major version of its torch. Use a torch for ROCm {our_major}, or a stack with ROCm {major}; "
            f"{_TORCH_GUIDE}."
        )
    with open_wheel(wheel) as torch:
        required = [it for it in torch.requirements if canonicalize_name(it.name) == "rocm" and not it.marker]
    if required and not has_rocm_package:
        raise UserError(
            f"{wheel.name} requires {required[0]}, which is AMD's SDK as Python packages, and this stack's ROCm did "
            "not come as those. Lock that version of AMD's wheels and use the `therock` stack, or use another torch; "
            f"{_TORCH_GUIDE}."
        )


def check_torch_loads(request: BuildRequest, sandbox: Sandbox) -> None:
    """Refuses an installed, prebuilt torch that needs a ROCm library which the build environment lacks."""
    torch, sdk = wheels_by_project(request.wheels).get("torch"), request.rootfs.sdk
    if not torch or not request.gfx or not _is_prebuilt(torch):
        return
    # Any other failure is left to the build, which may never import torch.
    errors = run(sandbox.command([layout.PYTHON, "-B", "-c", "import torch"], "/")).errors
    if not (missing := _NOT_LOADED.search(errors)) or not is_rocm_library(missing[0]):
        return
    has_other_version = any(sandbox.on_host(sdk.rocm_path).glob(f"lib/{missing[1]}.*"))
    if missing_libraries(errors) and not has_other_version:
        # torch's headers and libraries need nearly all of them, so naming one would only lead to the next failure.
        way_out = f"torch needs ROCm's libraries, so {layers_advice(['math'])}"
    else:
        way_out = (
            f"ROCm {sdk.rocm_version} of this stack does not have it. Use the `local` or `therock` stack with AMD's "
            "own ROCm, or a torch that bundles ROCm"
        )
    raise UserError(f"{request.label}: {torch.name} cannot load {missing[0]}. {way_out}; {_TORCH_GUIDE}.")


def _is_prebuilt(wheel: Path) -> bool:
    """A wheel that these rules have built is not named .whl until it is finished."""
    return wheel.suffix == ".whl"


def _rocm_of_torch(wheel: Path) -> str:
    """Refuses a torch without ROCm: an extension would build for the CPU only, or complain that CUDA is missing."""
    name = real_name(wheel)
    with open_wheel(wheel, name) as torch:
        module = torch.archive.read("torch/version.py") if "torch/version.py" in torch.members else b""
    stated = dict(re.findall(r"^(hip|rocm)\b[^=\n]*=\s*['\"](\d+\.\d+)", module.decode(errors="replace"), re.M))
    if "hip" not in stated:
        raise UserError(
            f"{name} was built without ROCm: its torch.version.hip is not set. Use //wheels:torch, or a ROCm wheel of "
            f"torch; {_TORCH_GUIDE}."
        )
    # HIP's version comes last, because ROCm 10 still has HIP 7. Only recent releases of torch state ROCm's own.
    label = re.search(r"rocm(?:sdk)?(\d+\.\d+)", torch.version.local or "")
    return str(stated.get("rocm") or (label[1] if label else stated["hip"]))


def check_sdk_serves_targets(sdk: Sdk, gfx: Sequence[str], sandbox: Sandbox) -> None:
    bitcode = sandbox.on_host(sdk.device_libs).glob("oclc_isa_version_*.bc")
    served = sorted(file.stem.replace("oclc_isa_version_", "gfx") for file in bitcode)
    if missing := [target for target in gfx if target.partition(":")[0] not in served]:
        raise UserError(
            f"ROCm {sdk.rocm_version} of this stack has no device libraries for {', '.join(missing)}. "
            f"Change --//config:gfx, or use another stack. It has: {', '.join(served)}."
        )


def only_wheel(label: str, dist: Path, required: Sequence[str], *, where_to_look: str) -> Path:
    wheels = sorted(dist.glob("*.whl"))
    if len(wheels) != 1:
        raise UserError(
            f"{label}: the build should have left one wheel, and left "
            f"{', '.join(wheel.name for wheel in wheels) or 'none'}.\n{where_to_look}"
        )
    if required:
        with zipfile.ZipFile(wheels[0]) as wheel:
            missing = sorted(set(required) - set(wheel.namelist()))
        if missing:
            raise UserError(
                f"{label}: {wheels[0].name} lacks {', '.join(missing)}. "
                f"Does the build back end leave out files that git ignores?\n{where_to_look}"
            )
    return wheels[0]
