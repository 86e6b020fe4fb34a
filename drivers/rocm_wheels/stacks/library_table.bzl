"""The libraries that `layers` can name with no lock of the user's. Starlark and rocm_libraries.py both read this table."""

# A library's name is also that of its CMake package, its folder of headers and its link flag, in any case.
#
# needs: the libraries that it links, or whose headers or CMake packages it includes.
# also_called: further names of its headers, CMake packages and link flags.
# debian_source: Debian's name for its source package, if that differs. Unlike a binary package's, it has no version in it.
ROCM_LIBRARIES = {
    "hipblas": {"needs": ["hipblas-common", "rocsolver"]},
    "hipblas-common": {},
    "hipblaslt": {"needs": ["hipblas-common"]},
    "hipcub": {"needs": ["rocprim"]},
    "hipfft": {"needs": ["rocfft"]},
    "hiprand": {"needs": ["rocrand"]},
    "hipsolver": {"needs": ["rocsolver"]},
    "hipsparse": {"needs": ["rocsparse"]},
    "miopen": {"needs": ["rocblas"]},
    "rccl": {"needs": ["rocm-smi"]},
    "rocblas": {"needs": ["roctx"]},
    "rocfft": {},
    "rocm-smi": {"also_called": ["rocm_smi", "rocm_smi64"], "debian_source": "rocm-smi-lib"},
    "rocprim": {},
    "rocrand": {},
    "rocsolver": {"needs": ["rocblas"]},
    "rocsparse": {"needs": ["roctx"]},
    "rocthrust": {"also_called": ["thrust"], "needs": ["rocprim"]},
    "roctx": {"also_called": ["roctx64"], "debian_source": "roctracer"},
}

# Each is a layer of third_party/conda/packages.toml.
SYSTEM_LIBRARIES = {
    "boost": {},
    "openssl": {"also_called": ["crypto", "ssl"]},
}
