"""Declares the wheels of torch and its companion packages, built from the stack's sources or the user's checkouts."""

load("//rules_rocm/private/rules:command.bzl", "wheel_python")
load("//rules_rocm/private/rules:finish.bzl", "wheel_set")
load("//rules_rocm/private/rules:gpu_targets.bzl", "checked_gpu_targets")
load("//rules_rocm/private/rules:install.bzl", "wheel_install")
load(":names.bzl", "DOWNLOADS")
load(":steps.bzl", "label_text", "of_source", "settings_checked")
load(":wheel.bzl", "recipe_wheel")
load(":windows.bzl", "HAS_APEX", "HAS_ROOTS")

# They take hours, so //... leaves them out.
_COMMON = {"tags": ["manual"], "visibility": ["//visibility:public"]}
_SUITS_TORCH = Label("//rules_rocm/private/family:settings_suit_torch")

# The projects that NAME.install removes. They belong to an older torch: they pin it, or put files in its folder or in
# Triton's.
_REPLACED = ["amd-torch-device-*", "amd-torchvision-device-*", "pytorch-triton*", "torchaudio", "torchvision", "triton", "triton-rocm", "triton-xpu"]

# PyPI's Triton, as a list that is empty unless torch is Debian's and the stack has no Triton to build.
STOCK_TRITON = select({
    Label("//rules_rocm/private/family:takes_stock_triton"): [Label("@rocm_family_triton")],
    "//conditions:default": [],
})

def downloads_of(source):
    """Returns the downloads that the lock pins for a source's build, as the `archives` of build_request."""
    return {download: of_source(source, download) for download in DOWNLOADS}

def family_wheel(name, *, source, prepare = {}, build = {}, finish = {}, **kwargs):
    """Declares a wheel whose version is stamped, and which pins the stamped wheels among its `deps`.

    Args:
      name: the target's name.
      source: one of SOURCES.
      prepare: further attributes of prepare_request.
      build: see recipe_wheel.
      finish: see recipe_wheel.
      **kwargs: further arguments of recipe_wheel.
    """
    facts = of_source(source, "facts")
    recipe_wheel(
        name,
        source = {"locked_source": source} | prepare,
        build = {"facts": facts, "options_from_facts": {"version": "release"}} | build,
        finish = {"sources": [facts], "stamp": Label("//rules_rocm/private:stamp")} | finish,
        conditions = [HAS_APEX if source == "apex" else of_source(source, "is_present")] + ([] if source == "triton" else [_SUITS_TORCH]),
        **(_COMMON | kwargs)
    )

def family_set(name, *, wheels, optional_wheels):
    """Declares a folder of wheels, NAME.install, and NAME.python with all of them installed.

    Args:
      name: the target's name.
      wheels: those that it always holds.
      optional_wheels: {source: wheel}, each held if the stack has that source.
    """
    for source, wheel in optional_wheels.items():
        wheels = wheels + select({of_source(source, "is_absent"): [], "//conditions:default": [wheel]})
    checked = settings_checked([Label("//rules_rocm/private:gpu_targets_are_valid"), _SUITS_TORCH])
    wheel_set(name = name, checked = checked, wheel = label_text(name), wheels = wheels, **_COMMON)
    checked += select({HAS_ROOTS: []})
    wheel_install(name = name + ".install", checked = checked, wheel = name, replaces = _REPLACED, **_COMMON)
    wheel_python(name = name + ".python", checked = checked, wheel = name, devices = Label("@rocm_toolchains//:devices"), gpu_targets = checked_gpu_targets(), **_COMMON)
