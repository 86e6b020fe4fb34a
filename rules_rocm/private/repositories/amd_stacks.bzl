"""Declares the repositories of the stacks that bring an SDK of AMD's: `therock`, for either system, and `local`."""

load("//rules_rocm/private:amd_sdk.bzl", "amd_sdk", "windows_sdk")
load("//rules_rocm/private:names.bzl", "MATH_LAYERS")
load("//rules_rocm/private/rules:sources.bzl", "locked_info")
load(":debian_stack.bzl", "SYSTEM_LAYER")
load(":local.bzl", "local_rocm")
load(":therock.bzl", "git_source", "locked_files", "therock_layer")
load(":windows.bzl", "MACHINE_LAYER")

_NOTHING = "//:nothing"

def _layers(math):
    # AMD ships its libraries as one piece. With the base, that holds all that torch and torchvision need too.
    return {name: math for name in MATH_LAYERS}

def _declare_sources(prefix, lock):
    sources = {}
    for name, source in lock.get("sources", {}).items():
        repository = "rocm_{}_{}".format(prefix, name)
        git_source(name = repository, source = json.encode({key: value for key, value in source.items() if key != "downloads"}))
        downloads = {}
        for role, file in source.get("downloads", {}).items():
            locked_files(name = "{}_{}".format(repository, role), files = json.encode([file]))
            downloads[role] = ["@{}_{}//:files".format(repository, role)]
        sources[name] = {
            "archives": ["@{}//:archives".format(repository)],
            "downloads": downloads,
            "info": locked_info(source) | {
                "kind": "upstream",
                "obstacle": source.get("obstacle", ""),
                "version": source["version"],
            },
        }
    return sources

def _declare_layer(prefix, name, files, below):
    if not files:
        return below
    repository = "rocm_{}_layer_{}".format(prefix, name)
    therock_layer(name = repository, files = json.encode(files), needs = [below])
    return "@{}//:layer".format(repository)

def declare_therock_stack(lock):
    """Declares the repositories.

    Args:
      lock: a valid lock.

    Returns:
      The stack, as stacks.bzl describes it.
    """
    sdk = lock["sdk"]
    is_windows = lock.get("system") == "windows"
    prefix = "therock_windows" if is_windows else "therock"
    compiler = _declare_layer(prefix, "compiler", sdk["compiler"], MACHINE_LAYER if is_windows else SYSTEM_LAYER)
    math = _declare_layer(prefix, "math", sdk["math"], compiler)
    return {
        "base": compiler,
        "devices": {processor: _declare_layer(prefix, processor, files, math) for processor, files in sdk["devices"].items()},
        "layers": _layers(math),
        "llvm_version": sdk["llvm"],
        "processors": sdk["targets"],
        "sdk": windows_sdk(sdk["version"], sdk["family"]) if is_windows else amd_sdk(sdk["version"], wheels = sdk["kind"] == "wheels", family = sdk["family"]),
        "sources": _declare_sources(prefix, lock),
    }

def declare_local_stack(lock):
    """Declares the repositories.

    Args:
      lock: a valid lock, or {} if there is none.

    Returns:
      The stack, as stacks.bzl describes it, but for what @rocm_local will find out.
    """
    local_rocm(name = "rocm_local", needs = [SYSTEM_LAYER])
    return {"base": "@rocm_local//:layer", "devices": {}, "layers": _layers(_NOTHING), "sources": _declare_sources("local", lock)}
