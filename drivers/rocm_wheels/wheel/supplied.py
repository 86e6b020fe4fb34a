"""The libraries that a wheel may use without bundling them: ROCm's, torch's, Python's and the system's."""

import re

# Where AMD's installers put ROCm's libraries. No other absolute folder belongs on a wheel's search path.
SYSTEM_ROCM_FOLDER = "/opt/rocm/lib"

# A version follows a Linux library's name, and is part of a Windows library's.
_ROCM = re.compile(
    r"(lib)?("
    r"amdhip64|amdocl64|amd_comgr(_loader)?|amd_smi|hsa-runtime64|hsa-amd-aqlprofile64|hsakmt|drm(_amdgpu)?|"
    r"hip(blas|blaslt|dnn\w*|fft|fftw|file|rand|rtc(-builtins)?|solver|sparse|sparselt|tensor)|"
    r"roc(alution|blas|decode|fft|jpeg|rand|roller|shmem|solver|sparse|tracer64|tx64|profiler[\w-]*)|"
    r"rocm[_-](core|dbgapi|debug-agent|kpack|openblas\w*|smi\w*|sysdeps_[\w-]+)|"
    r"miopen|migraphx\w*|rccl|origami"
    r")(\.so(\.\d+)*|_?\d*\.dll)"
    # ROCm's compiler has an OpenMP of its own, whose soname has no number.
    r"|libomp(target)?\.so",
    re.I,
)
# AMD builds these for some GPUs only, or they compile their kernels at run time. A framework runs without them.
_PARTIAL = re.compile(r"(lib)?(hip(blaslt|sparselt|tensor|dnn)|miopen|migraphx|rccl|roc(roller|shmem)|origami)", re.I)
_PYTHON = re.compile(r"libpython3[\d.]*[a-z]*\.so[\d.]*|python3\d*t?(_d)?\.dll", re.I)
_TORCH = re.compile(r"(lib)?(torch(_\w+)?|c10(_\w+)?|shm|caffe2_nvrtc)\.(so|dll)")
# Those that every manylinux system has, and the loaders of glibc and musl.
_LINUX = re.compile(
    r"lib(c|m|stdc\+\+|gcc_s|atomic|anl|dl|rt|nsl|util|pthread|resolv|mvec|z|expat|"
    r"X11|Xext|Xrender|ICE|SM|GL|(glib|gobject|gthread)-2\.0)\.so\.\d|"
    r"ld-linux[\w-]*\.so\.\d|ld64\.so\.\d|libc\.musl-\w+\.so\.1|libc\.so"
)
_WINDOWS = re.compile(
    r"((api|ext)-ms-win-[\w-]+|(vcruntime|msvcp|vcomp|concrt)140\w*|ucrtbase|msvcrt|ntdll|kernelbase|"
    r"(kernel|user|gdi|advapi|shell|ole|oleaut|comdlg|comctl|crypt|secur|netapi|imm|opengl|cfgmgr|ws2_|wsock)32|"
    r"bcrypt(primitives)?|ncrypt|dbghelp|dwmapi|dxgi|dxcore|d3d1[12]|imagehlp|iphlpapi|mswsock|pdh|powrprof|psapi|"
    r"rpcrt4|setupapi|shlwapi|userenv|version|winhttp|wininet|winmm|wintrust)\.dll",
    re.I,
)

# The start of the name of the generated library through which a finished wheel may reach ROCm.
FINDER_PREFIX = "libfind_rocm-"


def is_rocm_library(soname: str) -> bool:
    return bool(_ROCM.fullmatch(soname))


def is_partial_by_design(name: str) -> bool:
    """Takes the name of one of ROCm's libraries, or of its folder of kernels."""
    return bool(_PARTIAL.match(name))


def is_torch_library(soname: str) -> bool:
    return bool(_TORCH.fullmatch(soname))


def is_system_library(soname: str) -> bool:
    """Python's own counts too."""
    return any(pattern.fullmatch(soname) for pattern in (_LINUX, _WINDOWS, _PYTHON))
