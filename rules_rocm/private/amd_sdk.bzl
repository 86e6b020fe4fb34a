"""Describes the layout of AMD's SDK. On Linux, every form of it is at /opt/rocm in the build environment."""

_ROCM = "/opt/rocm"
_GCC = "13"

# torch links OpenBLAS from the last, and AOTriton liblzma from the second. A classic ROCm has neither folder.
_LIBRARY_FOLDERS = ["lib", "lib/rocm_sysdeps/lib", "lib/host-math/lib"]

def windows_sdk(version, family):
    """Returns RocmToolchainInfo.sdk for Windows, which has no sandbox, so paths are relative to the SDK's top."""
    return {
        "allocator": "",
        "device_compiler_files": [],
        "device_libs": "lib/llvm/amdgcn/bitcode",
        "environment": {"ROCM_SDK_TARGET_FAMILY": family} if family else {},
        "host_compiler_files": [],
        "llvm_bin": "lib/llvm/bin",
        "python": "",
        "rocm_path": ".",
        "rocm_version": version,
        "site_packages": "..",
        "system": "windows",
    }

def amd_sdk(version, wheels = False, family = "", llvm = "lib/llvm", bitcode = "lib/llvm/amdgcn/bitcode"):
    """Returns RocmToolchainInfo.sdk.

    Args:
      version: the SDK's version, such as 7.13.0a20260630.
      wheels: whether the SDK came as AMD's Python packages.
      family: the GPU family of wheels in the per-family layout.
      llvm: LLVM's folder within the SDK.
      bitcode: the device bitcode's folder within the SDK.

    Returns:
      A dict with the fields of rocm_wheels.base.sdk.Sdk.
    """
    prefix = "{}/{}".format(_ROCM, llvm)

    # The build environment has no ld.so.conf entry for ROCm, and a wheel has no search path for it until it is
    # finished.
    environment = {"LD_LIBRARY_PATH": ":".join([_ROCM + "/" + folder for folder in _LIBRARY_FOLDERS])}
    if wheels and family:
        # Without this, the package rocm_sdk asks the machine for its GPUs.
        environment["ROCM_SDK_TARGET_FAMILY"] = family
    return {
        "allocator": "/usr/lib/x86_64-linux-gnu/libmimalloc.so.3",
        "device_compiler_files": [prefix + "/bin/" + name for name in ["lld", "ld.lld", "clang-offload-bundler"]],
        "device_libs": "{}/{}".format(_ROCM, bitcode),
        "environment": environment,
        "gcc": {"c++": "/usr/bin/g++-" + _GCC, "cc": "/usr/bin/gcc-" + _GCC},
        "gcc_files": [
            "/usr/bin/x86_64-linux-gnu-as",
            "/usr/bin/x86_64-linux-gnu-g++-" + _GCC,
            "/usr/bin/x86_64-linux-gnu-gcc-" + _GCC,
            "/usr/lib/x86_64-linux-gnu/libbfd-*.so",
            "/usr/libexec/gcc/x86_64-linux-gnu/{}/cc1*".format(_GCC),
        ],
        # In wheels, `clang` only starts clang-NN. Some releases link LLVM statically.
        "host_compiler_files": [
            prefix + "/bin/clang",
            prefix + "/bin/clang-[0-9]*",
            prefix + "/bin/*.cfg",
            prefix + "/lib/libLLVM*.so.*",
            prefix + "/lib/libclang-cpp.so.*",
        ],
        "llvm_bin": prefix + "/bin",
        "python": "/usr/bin/python3",
        "rocm_path": _ROCM,
        "rocm_version": version,
        "site_packages": "/opt/rocm-sdk" if wheels else "",
    }
