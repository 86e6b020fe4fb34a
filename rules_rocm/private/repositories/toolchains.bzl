"""Declares the toolchains apart from their files, so that registering them downloads nothing."""

_TOOLCHAINS = """\
toolchain(
    name = "debian",
    exec_compatible_with = {platform},
    target_compatible_with = {platform},
    target_settings = [{stack}],
    toolchain = "//debian:sdk",
    toolchain_type = {toolchain_type},
)
"""

_SDK = """\
load({toolchain_bzl}, "rocm_toolchain")

rocm_toolchain(name = "sdk", base = {base}, sdk = {sdk}, visibility = ["//visibility:public"])
"""

_LAYER = 'alias(name = {name}, actual = select({{{stack}: {layer}}}), visibility = ["//visibility:public"])\n'

def _quoted(label):
    return repr(str(Label(label)))

def _toolchains_repository_impl(ctx):
    stack = _quoted("//rules_rocm/private:stack_is_debian")
    layers = {name: repr("@rocm_debian_layer_{}//:layer".format(name)) for name in ctx.attr.layers}
    ctx.file("BUILD.bazel", _TOOLCHAINS.format(
        platform = [str(Label("@platforms//os:linux")), str(Label("@platforms//cpu:x86_64"))],
        stack = stack,
        toolchain_type = _quoted("//rules_rocm:toolchain_type"),
    ))
    ctx.file("debian/BUILD.bazel", _SDK.format(
        toolchain_bzl = _quoted("//rules_rocm/private/rules:toolchain.bzl"),
        base = layers[ctx.attr.layers[0]],
        sdk = repr(ctx.attr.sdk),
    ))
    ctx.file("layers/BUILD.bazel", "".join([_LAYER.format(name = repr(name), stack = stack, layer = layer) for name, layer in layers.items()]))
    ctx.file("stacks.bzl", "LAYERS = {}\nLLVM_VERSIONS = {}\n".format(ctx.attr.layers[1:], {"debian": ctx.attr.llvm_version}))

toolchains_repository = repository_rule(
    implementation = _toolchains_repository_impl,
    attrs = {
        "layers": attr.string_list(mandatory = True, doc = "The base layer first."),
        "llvm_version": attr.int(mandatory = True),
        "sdk": attr.string(mandatory = True),
    },
)
