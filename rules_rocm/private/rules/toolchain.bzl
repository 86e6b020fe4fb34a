"""The ROCm toolchain and its layers."""

load("//rules_rocm/private:providers.bzl", "RocmLayerInfo", "RocmToolchainInfo")

TOOLCHAIN_TYPE = Label("//rules_rocm:toolchain_type")

def joined_layers(below, archives = [], manifests = []):
    """Returns the RocmLayerInfo of some files on top of a list of others."""
    return RocmLayerInfo(
        archives = depset(archives, transitive = [layer.archives for layer in below]),
        manifests = depset(manifests, transitive = [layer.manifests for layer in below], order = "postorder"),
    )

def _rocm_layer_impl(ctx):
    return [joined_layers([layer[RocmLayerInfo] for layer in ctx.attr.needs], ctx.files.archives, ctx.files.manifest)]

rocm_layer = rule(
    doc = "A set of locked packages that the drivers unpack into a rootfs.",
    implementation = _rocm_layer_impl,
    attrs = {
        "archives": attr.label_list(allow_files = True),
        "manifest": attr.label(allow_single_file = [".json"], doc = "Without one, the layer only groups others."),
        "needs": attr.label_list(providers = [RocmLayerInfo]),
    },
)

def _rocm_toolchain_impl(ctx):
    info = RocmToolchainInfo(base = ctx.attr.base[RocmLayerInfo], sdk = json.decode(ctx.attr.sdk))
    return [platform_common.ToolchainInfo(rocm = info)]

rocm_toolchain = rule(
    doc = "A ROCm SDK. Its base layer is small: the math libraries are a layer of their own.",
    implementation = _rocm_toolchain_impl,
    attrs = {
        "base": attr.label(mandatory = True, providers = [RocmLayerInfo]),
        "sdk": attr.string(mandatory = True, doc = "RocmToolchainInfo.sdk, as JSON."),
    },
)
