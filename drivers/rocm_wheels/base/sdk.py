"""What a ROCm toolchain tells the drivers. It mirrors RocmToolchainInfo.sdk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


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
    # Where host code is GCC's to compile: its drivers, under the keys "cc" and "c++".
    gcc: Mapping[str, str] = field(default_factory=dict)
    # Globs for the files whose content decides what GCC writes.
    gcc_files: Sequence[str] = ()
    # The folder that holds AMD's `rocm` Python packages, or empty if the SDK did not come as wheels.
    site_packages: str = ""
    # What the SDK's own programs need, in builds and at run time.
    environment: Mapping[str, str] = field(default_factory=dict)
