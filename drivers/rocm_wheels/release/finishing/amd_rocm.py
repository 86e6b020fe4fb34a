"""What a wheel must know of the ROCm that AMD ships: its sonames, its symbol versions and its folders."""

import re
from collections.abc import Collection, Iterable

# ROCm 7's sonames, for the libraries that Debian packages too.
ROCM_7_SONAMES = (
    "libMIOpen.so.1",
    "libamd_comgr.so.3",
    "libamd_smi.so.26",
    "libamdhip64.so.7",
    "libhipblas.so.3",
    "libhipblaslt.so.1",
    "libhipfft.so.0",
    "libhiprand.so.1",
    "libhiprtc-builtins.so.7",
    "libhiprtc.so.7",
    "libhipsolver.so.1",
    "libhipsparse.so.4",
    "libhipsparselt.so.0",
    "libhsa-runtime64.so.1",
    "librccl.so.1",
    "librocblas.so.5",
    "librocfft.so.0",
    "librocm-core.so.1",
    "librocm_smi64.so.1",
    "librocrand.so.1",
    "librocsolver.so.0",
    "librocsparse.so.1",
    "libroctx64.so.4",
)
# Debian and some of AMD's releases give these libraries' symbols versions, and other releases do not. A wheel works
# with all of them only if it asks for the symbols without a version.
UNVERSIONED_LIBRARIES = frozenset({"libMIOpen.so.1"})

_CORE = "_rocm_sdk_core/lib"
# AMD ships the math libraries as one package for all GPUs or, in older releases, as one for each of these families.
_GPU_FAMILIES = (
    *("gfx900", "gfx906", "gfx908", "gfx90a", "gfx90X_dcgpu", "gfx94X_dcgpu", "gfx950_dcgpu"),
    *("gfx101X_dgpu", "gfx103X_all", "gfx103X_dgpu", "gfx110X_all", "gfx110X_dgpu"),
    *("gfx1150", "gfx1151", "gfx1152", "gfx1153", "gfx120X_all", "gfx1250"),
)
_MATH_PACKAGES = ("_rocm_sdk_libraries", *(f"_rocm_sdk_libraries_{family}" for family in _GPU_FAMILIES))
_MATH_LIBRARY = re.compile(r"lib((hip|roc)(blas|dnn|fft|rand|roller|solver|sparse|tensor)|MIOpen|origami|rccl)")
_CORE_SUBFOLDERS = {
    "host-math/lib": re.compile(r"librocm-openblas"),
    "llvm/lib": re.compile(r"lib(LLVM|clang|omp)"),
    "rocm_sysdeps/lib": re.compile(r"librocm_sysdeps_"),
}


def amds_other_soname(soname: str, rocm_version: str) -> str | None:
    """Returns AMD's soname for a library of this ROCm, if it is known to differ."""
    stem = soname.partition(".so")[0]
    known = ROCM_7_SONAMES if _release(rocm_version)[0] == 7 else ()
    return next((it for it in known if it.partition(".so")[0] == stem and it != soname), None)


def needs_math_package(sonames: Iterable[str]) -> bool:
    return any(map(_MATH_LIBRARY.match, sonames))


def pip_folders(sonames: Collection[str], *, with_math: bool) -> list[str]:
    """Returns the folders, relative to site-packages, in which AMD's pip packages have these libraries.

    `with_math` says that the wheel needs the math package. The path to the runtime then goes through that package's
    folder and `..`, so it exists only if both are installed. That keeps a lone runtime from being mixed with the math
    libraries of another ROCm.
    """
    core = [_CORE, *(f"{_CORE}/{name}" for name, it in _CORE_SUBFOLDERS.items() if any(map(it.match, sonames)))]
    if not with_math:
        return core
    return [f"{package}/{folder}" for package in _MATH_PACKAGES for folder in ("lib", *(f"../{it}" for it in core))]


def version_range(rocm_version: str) -> str:
    """Returns the ROCm versions that a wheel runs on: this release, and later ones of the same major version."""
    major, minor = _release(rocm_version)
    return f">={major}.{minor},<{major + 1}"


def _release(rocm_version: str) -> tuple[int, int]:
    major, minor, *_ = [*re.findall(r"\d+", rocm_version), "0"]
    return int(major), int(minor)
