"""Declares the repositories of the stacks that bring an SDK of AMD's: `therock`, for either system, and `local`."""

load("//rules_rocm/private:amd_sdk.bzl", "amd_sdk", "windows_sdk")
load("//rules_rocm/private:attention.bzl", "packs_by_processor")
load("//rules_rocm/private:names.bzl", "MATH_LAYERS")
load("//rules_rocm/private/rules:sources.bzl", "locked_info")
load(":debian_stack.bzl", "SYSTEM_LAYER")
load(":local.bzl", "local_rocm")
load(":therock.bzl", "git_source", "locked_files", "therock_layer")
load(":windows.bzl", "MACHINE_LAYER")

_FETCHED_APART = ["build_wheels", "downloads", "images", "needs"]
_NOTHING = "//:nothing"

def _layers(math):
    # AMD ships its libraries as one piece. With the base, that holds all that torch and torchvision need too.
    return {name: math for name in MATH_LAYERS}

def _declare_file(name, file):
    locked_files(name = name, files = json.encode([file]))
    return "@{}//:files".format(name)

def _declare_wheels(repository, wheels, pythons):
    """Returns the labels of a source's own build requirements, by Python."""
    labels = [_declare_file("{}_wheel{}".format(repository, number), wheel) for number, wheel in enumerate(wheels)]
    return {python: [label for label, wheel in zip(labels, wheels) if python in wheel["pythons"]] for python in pythons}

def _release(name, source):
    """Triton adds its commit to its version, except on a release branch."""
    if name != "triton" or source["ref"].startswith("release"):
        return ""
    return "{}+git{}".format(source["version"].partition("+")[0], source["commit"][:8])

def _declare_sources(prefix, lock, pythons):
    sources = {}
    for name, source in lock.get("sources", {}).items():
        repository = "rocm_{}_{}".format(prefix, name)
        git_source(name = repository, source = json.encode({key: value for key, value in source.items() if key not in _FETCHED_APART}))
        downloads = {role: [_declare_file("{}_{}".format(repository, role), file)] for role, file in source["downloads"].items()}
        images = source.get("images", {})
        image_labels = {pack: _declare_file("{}_{}".format(repository, pack), file) for pack, file in images.items()}
        packs = {processor: pack for processor, pack in packs_by_processor(source["version"]).items() if pack in images}
        wheels = _declare_wheels(repository, source.get("build_wheels", []), pythons)
        sources[name] = {
            "archives": ["@{}//:archives".format(repository)],
            "downloads": downloads,
            "images": {processor: image_labels[pack] for processor, pack in packs.items()},
            "info": locked_info(source) | {
                "images": {processor: images[pack]["file"] for processor, pack in packs.items()},
                "kind": "upstream",
                "needs": source.get("needs", []),
                "obstacle": source.get("obstacle", ""),
                "release": _release(name, source),
                "version": source["version"],
            },
            "patches": ["@{}//:patches".format(repository)] if source.get("patches") else [],
            # AOTriton's Triton is built with the default Python, whichever the wheels are for.
            "wheels": {python: wheels.values()[0] for python in pythons} if name == "aotriton" else wheels,
        }
    return sources

def _declare_layer(prefix, name, files, below, index):
    if not files:
        return below
    repository = "rocm_{}_layer_{}".format(prefix, name)
    therock_layer(name = repository, files = json.encode([file | index for file in files]), needs = [below])
    return "@{}//:layer".format(repository)

def declare_therock_stack(lock, pythons):
    """Declares the repositories.

    Args:
      lock: a valid lock.
      pythons: the versions that wheels can be built for, the default first.

    Returns:
      The stack, as stacks.bzl describes it.
    """
    sdk = lock["sdk"]
    is_windows = lock.get("system") == "windows"
    prefix = "therock_windows" if is_windows else "therock"
    index = {"index": sdk["index"]} if "index" in sdk else {}
    compiler = _declare_layer(prefix, "compiler", sdk["compiler"], MACHINE_LAYER if is_windows else SYSTEM_LAYER, index)
    math = _declare_layer(prefix, "math", sdk["math"], compiler, index)
    return {
        "base": compiler,
        "devices": {processor: _declare_layer(prefix, processor, files, math, index) for processor, files in sdk["devices"].items()},
        "layers": _layers(math),
        "llvm_version": sdk["llvm"],
        "processors": sdk["targets"],
        "sdk": windows_sdk(sdk["version"], sdk["family"]) if is_windows else amd_sdk(sdk["version"], wheels = sdk["kind"] == "wheels", family = sdk["family"]),
        "sources": _declare_sources(prefix, lock, pythons),
    }

def declare_local_stack(lock, pythons):
    """Declares the repositories.

    Args:
      lock: a valid lock, or {} if there is none.
      pythons: the versions that wheels can be built for, the default first.

    Returns:
      The stack, as stacks.bzl describes it, but for what @rocm_local will find out.
    """
    local_rocm(name = "rocm_local", needs = [SYSTEM_LAYER])
    return {"base": "@rocm_local//:layer", "devices": {}, "layers": _layers(_NOTHING), "sources": _declare_sources("local", lock, pythons)}
