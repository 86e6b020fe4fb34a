"""Writes the files that make a repository a layer: a set of packages that can be added to a build environment."""

_LAYER_BUILD = """\
load({toolchain_bzl}, "rocm_layer")

rocm_layer(
    name = "layer",
    archives = {archives},
    manifest = "layer.json",
    needs = {needs},
    visibility = ["//visibility:public"],
)
"""

def write_layer(ctx, archives, needs, files = {}, links = {}):
    """Writes layer.json, as sandbox/store.py reads it, and the BUILD file with `//:layer`."""
    ctx.file("layer.json", json.encode_indent({"archives": archives, "files": files, "links": links}), executable = False)
    ctx.file("BUILD.bazel", _LAYER_BUILD.format(
        toolchain_bzl = repr(str(Label("//rules_rocm/private/rules:toolchain.bzl"))),
        archives = [archive["file"] for archive in archives],
        needs = needs,
    ))
