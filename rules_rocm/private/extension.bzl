"""Declares the repositories of the stacks. Nothing is downloaded until a build needs it."""

load("//rules_rocm/private/repositories:debian.bzl", "debian_layer", "debian_runtime", "debian_source")
load("//rules_rocm/private/repositories:host.bzl", "host_repository")
load("//rules_rocm/private/repositories:python_packages.bzl", "python_packages")
load("//rules_rocm/private/repositories:toolchains.bzl", "toolchains_repository")
load(":debian_stack.bzl", "debian_sdk", "downloads", "layer_files", "lock_error", "root_layers")

_DEFAULT_LOCK = Label("//third_party/debian:lock.json")

def _chosen_lock(ctx):
    tags = [tag for module in ctx.modules if module.is_root for tag in module.tags.debian]
    if len(tags) > 1:
        fail("rocm.debian is used {} times. Keep one.".format(len(tags)))
    return tags[0].lock if tags else _DEFAULT_LOCK

def _declare_debian_stack(lock):
    debian_runtime(name = "rocm_runtime", downloads = downloads(lock, lock["layers"]["driver"]["packages"]))
    debian_runtime(name = "rocm_pip", downloads = downloads(lock, lock["layers"]["pip"]["packages"]))
    layers = root_layers(lock)
    for name in layers + ["system", "sccache"]:
        layer = lock["layers"][name]
        debian_layer(
            name = "rocm_debian_layer_" + name,
            downloads = downloads(lock, layer["packages"]),
            files = layer_files(lock, name),
            links = layer["links"],
            needs = ["@rocm_debian_layer_{}//:layer".format(layer["needs"])] if layer["needs"] not in ("", "driver") else [],
        )
    for name, files in lock["sources"].items():
        debian_source(name = "rocm_debian_" + name, downloads = downloads(lock, files))
    toolchains_repository(
        name = "rocm_toolchains",
        layers = layers,
        llvm_version = int(lock["versions"]["llvm"]),
        sdk = json.encode(debian_sdk(lock)),
    )

def _rocm_impl(ctx):
    label = _chosen_lock(ctx)
    text = ctx.read(label)

    # An editor may have put a byte order mark in front.
    lock = json.decode(text[max(text.find("{"), 0):], default = None)
    error = lock_error(lock)
    if error:
        fail("{}: {}".format(label, error))
    _declare_debian_stack(lock)
    host_repository(name = "rocm_host")
    for module in ctx.modules:
        for tag in module.tags.python_packages:
            python_packages(name = tag.name, requirements = tag.requirements)
    return ctx.extension_metadata(reproducible = True)

_debian = tag_class(
    doc = "Replaces the `debian` stack's lock. Only the root module's choice counts.",
    attrs = {"lock": attr.label(mandatory = True, doc = "A lock that `rocm-wheels lock` wrote.")},
)

_python_packages = tag_class(
    doc = "Makes a repository of locked wheels, for the `deps` and `build_deps` of rocm_wheel.",
    attrs = {
        "name": attr.string(mandatory = True, doc = "The repository's name; `@NAME` stands for all its wheels."),
        "requirements": attr.label(mandatory = True, doc = "A requirements file with exact versions and hashes."),
    },
)

rocm = module_extension(
    doc = "The ROCm toolchains, and locked Python packages.",
    implementation = _rocm_impl,
    tag_classes = {"debian": _debian, "python_packages": _python_packages},
)
