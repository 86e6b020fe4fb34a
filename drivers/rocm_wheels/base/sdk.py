"""What a ROCm toolchain tells the drivers. It mirrors RocmToolchainInfo.sdk."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Sdk:
    """All paths are absolute, as a process inside the build environment sees them."""

    rocm_version: str
    rocm_path: str
    llvm_bin: str
    device_libs: str
    python: str
    # A faster malloc to preload into the compiler, or empty.
    allocator: str
    # Globs for the compiler's files that can affect a host compile's output. Their hash is in the cache key.
    host_compiler_files: Sequence[str]
    # Likewise for the further files that a HIP compile uses, apart from the bitcode in `device_libs`.
    device_compiler_files: Sequence[str]
    # If GCC compiles the host code: the paths of its C and C++ compilers, under the keys "cc" and "c++".
    gcc: Mapping[str, str] = field(default_factory=dict)
    # Globs for GCC's files that can affect its output.
    gcc_files: Sequence[str] = ()
    # The folder that holds AMD's `rocm` Python packages, or empty if the SDK did not come as wheels.
    site_packages: str = ""
    # The variables that the SDK's own programs need, in builds and at run time.
    environment: Mapping[str, str] = field(default_factory=dict)
    # The operating system that the SDK is for, as the drivers' modules name it.
    system: str = "linux"
