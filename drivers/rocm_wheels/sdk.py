"""What a ROCm toolchain tells the drivers. It mirrors RocmToolchainInfo.sdk."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Sdk:
    """Paths are absolute, and lie inside the root."""

    rocm_version: str
    rocm_path: str
    llvm_bin: str
    device_libs: str
    python: str
    # A faster malloc to preload into the compiler, or empty.
    allocator: str
    # Globs for the files whose content decides what a host compile writes.
    host_compiler_files: Sequence[str]
    # The further files that a HIP compile uses, beside the bitcode in `device_libs`.
    device_compiler_files: Sequence[str]
