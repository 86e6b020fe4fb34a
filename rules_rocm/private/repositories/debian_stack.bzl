"""Declares the repositories of Debian's lock: the `debian` stack, and what every stack takes from it."""

load("//drivers:rocm_wheels/base/projects.bzl", "PROJECTS")
load("//drivers:rocm_wheels/stacks/library_table.bzl", "ROCM_LIBRARIES")
load("//rules_rocm/private:debian_stack.bzl", "SHARED_PART", "debian_sdk", "downloads", "layer_files", "layer_packages", "math_parts", "rootfs_layers")
load(":conda.bzl", "conda_layer")
load(":debian.bzl", "debian_layer", "debian_source")

SYSTEM_LAYER = "@rocm_debian_layer_system//:layer"

# Debian's names for the sources. Only PyTorch needs Debian's patches.
_SOURCES = {name: project["debian_source"] for name, project in PROJECTS.items() if "debian_source" in project}

# The conda-forge layers that each Debian layer brings with it. The two bases also get the glibc that the settings
# choose.
_FROM_CONDA = {
    "compiler": ["gcc14", "build_tools", "gcc_openmp", "llvm_openmp"],
    "system": ["gcc13", "build_tools", "gcc_openmp", "openblas", "codecs", "lzma"],
    "torch": ["openblas", "torch"],
    "vision": ["codecs"],
}
_BASES = ["compiler", "system"]

def _layer(name):
    return "@rocm_debian_layer_{}//:layer".format(name)

def _layers_below(lock, name):
    # A layer that was resolved on top of `system` is used with either base, so it must not depend on one.
    needs = lock["layers"][name]["needs"]
    below = [_layer(needs)] if needs in rootfs_layers(lock) else []
    return below + (["@rocm_toolchains//:glibc"] if name in _BASES else []) + [conda_layer(it) for it in _FROM_CONDA.get(name, [])]

def _library(name):
    return "@rocm_debian_library_{}//:layer".format(name)

def _declare_libraries(lock):
    """Returns {name: its layer's label} for those of ROCm's libraries whose headers the lock has."""
    if "math" not in rootfs_layers(lock):
        return {}
    parts = math_parts(lock)
    debian_layer(
        name = "rocm_debian_library_" + SHARED_PART,
        downloads = downloads(lock, parts[SHARED_PART]),
        links = lock["layers"]["math"]["links"],
        needs = _layers_below(lock, "math"),
    )
    for name, row in ROCM_LIBRARIES.items():
        needs = [SHARED_PART] + row.get("needs", [])
        debian_layer(name = "rocm_debian_library_" + name, downloads = downloads(lock, parts[name]), needs = [_library(it) for it in needs])
    return {name: _library(name) for name in ROCM_LIBRARIES if any([it["name"].endswith("-dev") for it in parts[name]])}

def _declare_source(lock, name, files):
    is_patched = name == "pytorch"
    debian_source(name = "rocm_debian_" + name, downloads = downloads(lock, files if is_patched else files[:1]))
    package_version = files[0]["version"]
    version = package_version.split(":")[-1].partition("-")[0].partition("+")[0]
    return {
        "archives": ["@rocm_debian_{}//:archives".format(name)],
        "info": {
            "description": "source: Debian's {} {}".format(files[0]["name"], package_version),
            "kind": "debian" if is_patched else "upstream",
            "release": version,
            "version": version,
        },
    }

def declare_debian_stack(lock):
    """Declares the repositories.

    Args:
      lock: a valid lock.

    Returns:
      The stack, as stacks.bzl describes it.
    """
    for name, layer in lock["layers"].items():
        debian_layer(
            name = "rocm_debian_layer_" + name,
            downloads = downloads(lock, layer_packages(lock, name)),
            files = layer_files(lock, name),
            links = layer["links"],
            needs = _layers_below(lock, name),
        )
    for name, files in lock["sources"].items():
        if name not in _SOURCES.values():
            # Debian's own archive for onnx holds only packaging files, so take just upstream's.
            debian_source(name = "rocm_debian_" + name, downloads = downloads(lock, files[:1] if name == "onnx" else files))
    layers = rootfs_layers(lock)
    return {
        "base": _layer(layers[0]),
        "devices": {},
        "layers": _declare_libraries(lock) | {name: _layer(name) for name in layers[1:]},
        "llvm_version": int(lock["versions"]["llvm"]),
        "processors": [],
        "sdk": debian_sdk(lock),
        "sources": {
            name: _declare_source(lock, name, lock["sources"][package])
            for name, package in _SOURCES.items()
            if lock["sources"].get(package)
        },
    }
