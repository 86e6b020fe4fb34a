"""The rule that gives a built or prebuilt torch one form, with its layers and Python packages."""

load("//rules_rocm/private:providers.bzl", "RocmLayerInfo", "RocmWheelInfo")
load(":requests.bzl", "layers_of")

# These projects all install the package `triton`, so an environment can hold only one of them.
_TRITONS = ["pytorch_triton_rocm", "triton_rocm"]

def _project(wheel):
    name = wheel.basename.partition("-")[0].lower().replace(".", "_")
    return "triton" if name in _TRITONS else name

def _torch_info(torch):
    if RocmWheelInfo in torch:
        return torch[RocmWheelInfo]
    if "torch" not in [_project(file) for file in torch.files.to_list() if file.extension == "whl"]:
        fail((
            "{} holds no wheel of torch. Name //wheels:torch, a file torch-VERSION-TAGS.whl, or a `python_packages` " +
            "repository whose requirements include torch; see docs/guides/packages.md#extensions-of-torch."
        ).format(torch.label))
    return RocmWheelInfo(finished = torch.files, for_imports = depset(), layers = [], stamped = [], summaries = torch.files, wheels = torch.files)

def _torch_deps_impl(ctx):
    torch = _torch_info(ctx.attr.torch)

    # An environment holds each project once. torch's own version comes first, since it may pin one.
    by_project = {_project(file): None for file in torch.wheels.to_list() if file.extension == "whl"}
    for file in ctx.files.packages:
        by_project.setdefault(_project(file), file)
    others = [file for file in by_project.values() if file]
    finished = depset(others, transitive = [torch.finished])
    return [DefaultInfo(files = finished), RocmWheelInfo(
        finished = finished,
        for_imports = torch.for_imports,
        layers = layers_of(ctx.attr.layers, [ctx.attr.torch]),
        stamped = torch.stamped,
        summaries = depset(others, transitive = [torch.summaries]),
        wheels = depset(others, transitive = [torch.wheels]),
    )]

torch_deps = rule(
    doc = "See rocm_torch_deps.",
    implementation = _torch_deps_impl,
    attrs = {
        "layers": attr.label_list(providers = [RocmLayerInfo]),
        "packages": attr.label_list(allow_files = [".whl"]),
        "torch": attr.label(mandatory = True, allow_files = True),
    },
)
