"""The packages and libraries of the SDK. As in AMD's, a release appends its own values."""

import importlib.util
import os

ALL_PACKAGES = {}
ALL_LIBRARIES = {}


class PackageEntry:
    def __init__(self, logical_name, dist_package_template):
        self.logical_name = logical_name
        self.dist_package_template = dist_package_template
        ALL_PACKAGES[logical_name] = self

    @property
    def is_target_specific(self):
        return "{target_family}" in self.dist_package_template

    def get_py_package_name(self, target_family=None):
        name = self.dist_package_template.format(target_family=target_family)
        return f"_{name.replace('-', '_')}{PY_PACKAGE_SUFFIX_NONCE}"

    def get_py_package(self, target_family=None):
        return importlib.util.find_spec(self.get_py_package_name(target_family))


class LibraryEntry:
    def __init__(self, shortname, package_name, so_pattern, dll_pattern, posix_relpath="lib"):
        self.package = ALL_PACKAGES[package_name]
        self.so_pattern = so_pattern
        self.dll_pattern = dll_pattern
        self.posix_relpath = posix_relpath
        ALL_LIBRARIES[shortname] = self


def determine_target_family():
    """AMD's would probe the machine where this fails."""
    family = os.environ.get("ROCM_SDK_TARGET_FAMILY")
    if family not in AVAILABLE_TARGET_FAMILIES:
        raise ValueError(f"ROCM_SDK_TARGET_FAMILY is {family}, not one of {AVAILABLE_TARGET_FAMILIES}")
    return family


PackageEntry("meta", "rocm")
PackageEntry("core", "rocm-sdk-core")
PackageEntry("libraries", "rocm-sdk-libraries-{target_family}")
PackageEntry("device", "rocm-sdk-device-{target_family}")
PackageEntry("devel", "rocm-sdk-devel")

LibraryEntry("amd_comgr", "core", "libamd_comgr.so*", "amd_comgr*.dll")
LibraryEntry("amdhip64", "core", "libamdhip64.so*", "amdhip64*.dll")
LibraryEntry("hiprtc", "core", "libhiprtc.so*", "hiprtc0*.dll")
LibraryEntry("roctracer64", "core", "libroctracer64.so*", "")
LibraryEntry("roctx64", "core", "libroctx64.so*", "")
LibraryEntry("rocm_sysdeps_liblzma", "core", "librocm_sysdeps_liblzma.so*", "", "lib/rocm_sysdeps/lib")
LibraryEntry(
    "rocm-openblas",
    "core",
    "librocm-openblas.so*",
    "rocm-openblas*.dll",
    "lib/host-math/lib",
)
LibraryEntry("hipblas", "libraries", "libhipblas.so*", "*hipblas*.dll")
LibraryEntry("hipblaslt", "libraries", "libhipblaslt.so*", "*hipblaslt*.dll")
LibraryEntry("hipfft", "libraries", "libhipfft.so*", "hipfft*.dll")
LibraryEntry("hiprand", "libraries", "libhiprand.so*", "hiprand*.dll")
LibraryEntry("hipsolver", "libraries", "libhipsolver.so*", "hipsolver*.dll")
LibraryEntry("hipsparse", "libraries", "libhipsparse.so*", "hipsparse*.dll")
LibraryEntry("miopen", "libraries", "libMIOpen.so*", "MIOpen*.dll")
LibraryEntry("rccl", "libraries", "librccl.so*", "")
# Known, but not shipped. rocprofiler-sdk, hipdnn and rocm_smi64 are not even known.
LibraryEntry("rocprofiler-sdk-roctx", "core", "librocprofiler-sdk-roctx.so*", "")
LibraryEntry("hipsparselt", "libraries", "libhipsparselt.so*", "")

__version__ = "DEFAULT"
PY_PACKAGE_SUFFIX_NONCE: str = "_DEFAULT"
DEFAULT_TARGET_FAMILY: str = "DEFAULT"
AVAILABLE_TARGET_FAMILIES: list[str] = []
