"""Checks before a build that it can produce the requested GPU code, and after it that it left one wheel."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.requests import BuildRequest, real_name
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.sandbox.bubblewrap import Sandbox
from rocm_wheels.sandbox.venv import wheels_by_project


def check_torch_has_rocm(request: BuildRequest) -> None:
    """Refuses a torch without ROCm: an extension would build for the CPU only, or complain that CUDA is missing."""
    torch = wheels_by_project(request.wheels).get("torch")
    if torch is None or not request.gfx:
        return
    try:
        with zipfile.ZipFile(torch) as wheel:
            version = wheel.read("torch/version.py")
    except (zipfile.BadZipFile, KeyError):
        version = b""
    if not re.search(rb"^hip\b[^=\n]*=\s*['\"]\d", version, re.M):
        raise UserError(
            f"{request.label} depends on {real_name(torch)}, which was built without ROCm: its "
            "torch.version.hip is not set. Depend on //wheels:torch, or on a ROCm wheel of torch."
        )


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
