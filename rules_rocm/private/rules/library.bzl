"""Turns a built library into a layer that can be added to a build environment."""

load("//rules_rocm/private:providers.bzl", "RocmLayerInfo", "RocmSourceInfo")
load(":driver.bzl", "DRIVER_ATTRS", "run_driver")
load(":transitions.bzl", "SHARING_ATTRS", "across_named_axes")

def _built_layer_impl(ctx):
    source = ctx.attr.source[RocmSourceInfo]
    manifest = ctx.actions.declare_file(ctx.label.name + ".layer.json")
    run_driver(
        ctx,
        step = "describe",
        function = "building.layer.describe_layer",
        request = {"archive": ctx.file.prefix.path, "name": source.project, "version": source.version},
        inputs = [ctx.file.prefix],
        outputs = [manifest],
        mnemonic = "RocmDescribeLayer",
        progress_message = "Making a layer of %{label}",
    )
    below = [layer[RocmLayerInfo] for layer in ctx.attr.needs]
    return [
        DefaultInfo(files = depset([manifest, ctx.file.prefix])),
        RocmLayerInfo(
            archives = depset([ctx.file.prefix], transitive = [layer.archives for layer in below]),
            manifests = depset([manifest], transitive = [layer.manifests for layer in below], order = "postorder"),
        ),
    ]

built_layer = rule(
    doc = "A layer that holds one install prefix, at /usr/local.",
    implementation = _built_layer_impl,
    cfg = across_named_axes,
    attrs = DRIVER_ATTRS | SHARING_ATTRS | {
        "needs": attr.label_list(providers = [RocmLayerInfo], doc = "The layers that it was built on."),
        "prefix": attr.label(mandatory = True, allow_single_file = [".tar"], doc = "A build step of the same package."),
        "source": attr.label(mandatory = True, providers = [RocmSourceInfo]),
        "_code": attr.label(default = Label("//drivers:building.layer")),
    },
)
