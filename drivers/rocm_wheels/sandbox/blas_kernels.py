"""Finds out which GPUs rocBLAS and hipBLASLt have kernels for, and steers programs to the library that has them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rocm_wheels.base.gpu_table import generic_members
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.sandbox.bubblewrap import Sandbox

_PROCESSOR = re.compile(r"gfx[0-9a-f]{3,4}(?![0-9a-f])")
_AVOID_HIPBLASLT = {
    # torch has one switch for plain products, one for those with a bias, and one for its tuner.
    "TORCH_BLAS_PREFER_HIPBLASLT": "0",
    "DISABLE_ADDMM_CUDA_LT": "1",
    "PYTORCH_TUNABLEOP_HIPBLASLT_ENABLED": "0",
    # rocBLAS itself hands some products on to hipBLASLt.
    "ROCBLAS_USE_HIPBLASLT": "0",
}


@dataclass(frozen=True)
class BlasChoice:
    environment: Mapping[str, str]
    warnings: Sequence[str]


def choose_blas(sandbox: Sandbox, sdk: Sdk, targets: Sequence[str]) -> BlasChoice:
    rocblas, hipblaslt = (_processors_with_kernels(sandbox, sdk, name) for name in ("rocblas", "hipblaslt"))
    if not rocblas and not hipblaslt:
        # The math libraries are not installed, since this target does not use them.
        return BlasChoice({}, [])
    names = (target.partition(":")[0] for target in targets)
    requested = {processor for name in names for processor in generic_members().get(name, [name])}
    way_out = "Install the wheel beside a ROCm that serves that GPU, or choose one with --//config:stack."
    warnings = []
    if unserved := requested - rocblas - hipblaslt:
        warnings.append(
            f"neither rocBLAS nor hipBLASLt has kernels for {', '.join(sorted(unserved))} in this ROCm "
            f"{sdk.rocm_version}, so matrix products will fail there. {way_out}"
        )
    if partly_served := (requested & hipblaslt) - rocblas:
        warnings.append(
            f"rocBLAS has no kernels for {', '.join(sorted(partly_served))} in this ROCm {sdk.rocm_version}, "
            f"so matrix products that do not go through hipBLASLt will fail there. {way_out}"
        )
    return BlasChoice(_AVOID_HIPBLASLT if (requested & rocblas) - hipblaslt else {}, warnings)


def _processors_with_kernels(sandbox: Sandbox, sdk: Sdk, library: str) -> set[str]:
    """Both libraries load their kernels from files that are named after the processor."""
    files = sandbox.on_host(f"{sdk.rocm_path}/lib/{library}").rglob("*gfx*")
    return {processor for file in files for processor in _PROCESSOR.findall(file.name)}
