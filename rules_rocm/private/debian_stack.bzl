"""Reads the `debian` stack's lock, and knows how Debian lays ROCm out."""

load("//drivers:rocm_wheels/stacks/library_table.bzl", "ROCM_LIBRARIES")

_BASE_LAYER = "compiler"

# The part of the layer `math` that is none of ROCm's libraries: the few system libraries that they load.
SHARED_PART = "shared"

# How the names of ROCm's source packages start.
_ROCM_SOURCES = (
    "amdsmi",
    "aqlprofile",
    "composable-kernel",
    "hip",
    "migraphx",
    "miopen",
    "rccl",
    "rocal",
    "rocblas",
    "rocdecode",
    "rocfft",
    "rocjpeg",
    "rocm",
    "rocpr",
    "rocr",
    "rocs",
    "roct",
    "rocwmma",
)
_REPLACED_BY_BASELINE = ("libc6-", "libomp-", "libstdc++-", "linux-libc-")

def _source_of(package):
    return package["path"].rpartition("/")[0].rpartition("/")[2]

def rootfs_layers(lock):
    """Returns the names of the layers that build environments are made of, the base first.

    Args:
      lock: a valid lock.

    Returns:
      The base layer and every layer that rests on it.
    """
    names = [_BASE_LAYER]
    for _ in lock["layers"]:
        names += [name for name, layer in lock["layers"].items() if layer["needs"] in names and name not in names]
    return names

def layer_packages(lock, name):
    """Returns the packages of a layer that go into a build environment, each with `is_rocm`.

    Args:
      lock: a valid lock.
      name: the layer's name.

    Returns:
      All but the development files that the baseline replaces, which a user's manifest may bring in.
    """
    return [
        package | {"is_rocm": _source_of(package).startswith(_ROCM_SOURCES)}
        for package in lock["layers"][name]["packages"]
        if not (package["name"].startswith(_REPLACED_BY_BASELINE) and package["name"].endswith("-dev"))
    ]

def math_parts(lock):
    """Divides the layer `math` among ROCm's libraries, so that a lock of any age serves them one by one.

    Args:
      lock: a valid lock that has that layer.

    Returns:
      {a library's name, or SHARED_PART: its packages}. A library that the lock lacks has none.
    """
    by_source = {row.get("debian_source", name): name for name, row in ROCM_LIBRARIES.items()}
    parts = {name: [] for name in [SHARED_PART] + list(ROCM_LIBRARIES)}
    for package in layer_packages(lock, "math"):
        parts[by_source.get(_source_of(package), SHARED_PART)].append(package)
    return parts

def downloads(lock, files):
    """Returns a repository rule's `downloads`: each file with the snapshots that hold it, as JSON."""
    return json.encode([file | {"snapshots": lock["snapshots"][file["suite"]]} for file in files])

def layer_files(lock, name):
    """Returns the files of a layer that no package supplies, as {path: text}.

    Args:
      lock: a valid lock.
      name: the layer's name.

    Returns:
      For a base layer without rocm-core, which Debian has only from ROCm 7 on, that package's version header.
    """
    if name != _BASE_LAYER or "librocm-core-dev" in [package["name"] for package in lock["layers"][name]["packages"]]:
        return {}
    version = lock["versions"]["rocm"]
    lines = ["#pragma once"]
    lines += ["#define ROCM_VERSION_{} {}".format(*part) for part in zip(["MAJOR", "MINOR", "PATCH"], version.split("."))]
    lines.append("#define ROCM_BUILD_INFO \"{}\"\n".format(version))
    return {"usr/include/rocm-core/rocm_version.h": "\n".join(lines)}

def debian_sdk(lock):
    """Returns RocmToolchainInfo.sdk.

    Args:
      lock: a valid lock.

    Returns:
      A dict with the fields of rocm_wheels.base.sdk.Sdk.
    """
    llvm = lock["versions"]["llvm"]
    prefix = "/usr/lib/llvm-" + llvm
    libraries = "/usr/lib/x86_64-linux-gnu"
    return {
        "allocator": libraries + "/libmimalloc.so.3",
        "device_compiler_files": [prefix + "/bin/lld", prefix + "/bin/clang-offload-bundler"],
        "device_libs": "{}/lib/clang/{}/amdgcn/bitcode".format(prefix, llvm),
        "host_compiler_files": [
            prefix + "/bin/clang",
            "{}/libLLVM.so.{}*".format(libraries, llvm),
            "{}/libclang-cpp.so.{}*".format(libraries, llvm),
        ],
        "llvm_bin": prefix + "/bin",
        "python": "/usr/bin/python3",
        "rocm_path": "/opt/rocm",
        "rocm_version": lock["versions"]["rocm"],
    }
