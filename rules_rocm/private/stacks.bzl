"""The targets of @rocm_toolchains. The downloads are in other repositories, so loading these fetches nothing.

A stack is a dict of `sdk` (RocmToolchainInfo.sdk), `llvm_version`, `processors`, `base` (a layer's label),
`layers` and `devices` (labels by name and by processor) and `sources`; or of `error`, if it cannot be used.
Labels are text, relative to that repository. Each stack has the package SYSTEM/STACK there.
"""

load("//rules_rocm/private/rules:gpu_targets.bzl", "for_each_processor", "processor_conditions")
load("//rules_rocm/private/rules:settings.bzl", "manylinux_setting", "passed", "python_version", "refusal", "rocm_python", "stack_info")
load("//rules_rocm/private/rules:sources.bzl", "source_info")
load("//rules_rocm/private/rules:toolchain.bzl", "TOOLCHAIN_TYPE", "rocm_layer", "rocm_toolchain")
load(":names.bzl", "DOWNLOADS", "OPTIONAL_PARTS", "SOURCES", "STACKS")
load(":settings.bzl", "flag_name")
load(":windows.bzl", "by_system")

_PLATFORM = [Label("@platforms//os:linux"), Label("@platforms//cpu:x86_64")]
_WINDOWS = [Label("@platforms//os:windows"), Label("@platforms//cpu:x86_64")]
_TAKES_RELEASED_IMAGES = str(Label("//rules_rocm/private/pytorch:aotriton_released"))

def _is(stack):
    return Label("//rules_rocm/private:stack_is_" + stack)

def _by_system(name, linux, windows):
    native.alias(name = name + ".linux", actual = linux)
    native.alias(name = name, actual = by_system(linux = name + ".linux", windows = windows))

def _source_targets(source):
    return ["{}.{}".format(source, part) for part in ["archives", "info", "required"] + DOWNLOADS + OPTIONAL_PARTS]

# buildifier: disable=unnamed-macro
def declare_choices(layers, pythons, glibcs):
    """Declares the top package, whose targets follow the build settings.

    Args:
      layers: the names of every stack's layers.
      pythons: {version: its layer's label}, the default first.
      glibcs: the same for the baselines.
    """
    for stack in STACKS:
        native.toolchain(
            name = stack,
            exec_compatible_with = _PLATFORM,
            target_compatible_with = _PLATFORM,
            target_settings = [_is(stack)],
            toolchain = "//linux/{}:sdk".format(stack),
            toolchain_type = TOOLCHAIN_TYPE,
        )

    # This toolchain matches any --//config:stack, so a wrong value gets our error and not "no matching toolchain".
    native.toolchain(name = "windows", exec_compatible_with = _WINDOWS, target_compatible_with = _WINDOWS, toolchain = "//windows/therock:sdk", toolchain_type = TOOLCHAIN_TYPE)
    names = ["info", "devices"] + ["layer." + layer for layer in layers]
    for name in names + [name for source in SOURCES for name in _source_targets(source)]:
        _by_system(name, select({_is(stack): "//linux/{}:{}".format(stack, name) for stack in STACKS}), "//windows/therock:" + name)

    rocm_layer(name = "nothing")
    sccache = {Label("//rules_rocm/private:compile_cache_is_" + value): "@rocm_debian_layer_sccache//:layer" for value in ["sccache", "sccache-host"]}
    _by_system("compile_cache", select(sccache | {"//conditions:default": ":nothing"}), ":nothing")

    manylinux_setting(name = "manylinux", glibcs = list(glibcs))
    for version in glibcs:
        native.config_setting(name = "glibc_is_" + version, flag_values = {":manylinux": version})
    native.alias(name = "glibc", actual = select({"glibc_is_" + version: layer for version, layer in glibcs.items()}))

    python_version(name = "python_version", locked = list(pythons))
    for version, layer in pythons.items():
        native.config_setting(name = "python_is_" + version, flag_values = {":python_version": version})
        rocm_python(
            name = "python" + version,
            layer = by_system(linux = layer, windows = ":nothing"),
            program = by_system(linux = "/opt/python/bin/python" + version, windows = "python" + version),
            version = version,
        )
    native.alias(name = "default_python", actual = "python" + list(pythons)[0])
    native.alias(name = "python", actual = select({"python_is_" + version: "python" + version for version in pythons}))

def declare_stack(name, system, stack, layers):
    """Declares one stack's package.

    Args:
      name: the stack's name.
      system: one of SYSTEMS.
      stack: see the top of this file.
      layers: the names of every stack's layers.
    """
    if stack.get("error"):
        refusal(name = "info", message = "{}={}: {}".format(flag_name("stack"), name, stack["error"]))
        for target in ["sdk", "devices"] + ["layer." + layer for layer in layers] + [target for source in SOURCES for target in _source_targets(source)]:
            native.alias(name = target, actual = ":info")
        return

    stack_info(name = "info", llvm_version = stack["llvm_version"], processors = stack["processors"], rocm_version = stack["sdk"]["rocm_version"], stack = name)
    rocm_toolchain(name = "sdk", base = stack["base"], sdk = json.encode(stack["sdk"]))
    processor_conditions("has", Label("//config:targets"), stack["devices"])
    rocm_layer(name = "devices", needs = for_each_processor(":has", stack["devices"]))
    for layer in layers:
        if layer in stack["layers"]:
            native.alias(name = "layer." + layer, actual = stack["layers"][layer])
        else:
            refusal(name = "layer." + layer, message = "the `{}` stack has no layer \"{}\". It has {}.".format(name, layer, ", ".join(stack["layers"])))
    for source in SOURCES:
        _declare_source(source, stack["sources"].get(source), name, system)

def _declare_optional_parts(name, source):
    """Each holds only the files for the chosen Python or GPUs, so that no others are downloaded."""
    wheels = {"//:python_is_" + python: labels for python, labels in source.get("wheels", {}).items()}
    native.filegroup(name = name + ".wheels", srcs = select(wheels | {"//conditions:default": []}))
    native.filegroup(name = name + ".patches", srcs = source.get("patches", []))

    # The processors of a pack share a file, and a list may not name one label twice.
    images = {processor: "{}.images.{}".format(name, processor) for processor in source.get("images", {})}
    for processor, target in images.items():
        native.filegroup(name = target, srcs = [source["images"][processor]])
    native.filegroup(name = name + ".images", srcs = for_each_processor(_TAKES_RELEASED_IMAGES, images))

def _declare_source(name, source, stack, system):
    _declare_optional_parts(name, source or {})
    if source:
        source_info(name = name + ".info", project = name, **source["info"])
        passed(name = name + ".required")
        native.filegroup(name = name + ".archives", srcs = source["archives"])
        for download in DOWNLOADS:
            native.filegroup(name = "{}.{}".format(name, download), srcs = source.get("downloads", {}).get(download, []))
        return
    source_info(name = name + ".info", kind = "absent")
    refusal(name = name + ".required", message = _absence(name, stack, system))
    for part in ["archives"] + DOWNLOADS:
        native.alias(name = "{}.{}".format(name, part), actual = name + ".required")

def _absence(source, stack, system):
    if system == "windows":
        return "the lock for Windows has no {0}. Pin it with `rocm-wheels lock --stack therock --system windows --source {0}=REF`.".format(source)
    if stack == "debian":
        way_out = "Debian has no source for it. Lock AMD's with `rocm-wheels lock --stack therock`, and build with {}=therock.".format(flag_name("stack"))
    else:
        way_out = "Pin it with `rocm-wheels lock --stack {} --torch-ref REF` or `--source {}=REF`.".format(stack, source)
    if "triton" in source:
        checkout = "A checkout alone is not enough, since the LLVM that it needs comes from the lock."
    else:
        checkout = "Or give a checkout with --override_repository={}=DIR.".format(source)
    return "the `{}` stack has no {}. {} {}".format(stack, source, way_out, checkout)
