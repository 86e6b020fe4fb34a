"""The ROCm that is installed on this machine, as a layer.

An action's input is layer.json, which holds a fingerprint of the ROCm's content. The folder's name
is in `location` beside it, which is no input, so the same ROCm in another folder gives the same keys.
"""

load("//rules_rocm/private:amd_sdk.bzl", "amd_sdk")
load(":drivers.bzl", "ask_driver", "watch_driver")
load(":probe.bzl", "read_state", "run_with_next_command", "state_label", "write_state")

_DEFAULT_FOLDER = "/opt/rocm"

_BUILD = """\
load({toolchain_bzl}, "rocm_layer")

rocm_layer(name = "layer", manifest = "layer.json", needs = {needs}, visibility = ["//visibility:public"])
"""

# The values that info.bzl gets when there is no usable ROCm, beside the error.
_NO_ROCM = {"fingerprint": "", "llvm": 0, "sdk": {"version": "0.0.0"}, "targets": []}

def _describe(ctx, folder, mode):
    if not folder.startswith("/"):
        return {"error": "ROCM_PATH is {}. Give it an absolute path, such as {}.".format(repr(folder), _DEFAULT_FOLDER)}
    return ask_driver(ctx, "stacks.local_rocm", [folder, mode], "cannot read the ROCm in " + folder)

def _probe_impl(ctx):
    run_with_next_command(ctx)
    folder = ctx.getenv("ROCM_PATH", "").strip() or _DEFAULT_FOLDER
    write_state(ctx, {"folder": folder, "found": _describe(ctx, folder, "status")})

_probe = repository_rule(implementation = _probe_impl)

def _local_rocm_impl(ctx):
    folder = read_state(ctx)["folder"]
    watch_driver(ctx, "stacks/local_rocm.py")
    ctx.report_progress("Reading the ROCm in " + folder)
    found = _NO_ROCM | _describe(ctx, folder, "content")
    info = {"ERROR": found["error"], "LLVM": found["llvm"], "SDK": amd_sdk(**found["sdk"]), "TARGETS": found["targets"]}
    layer = {"archives": [], "files": {}, "installed": found["fingerprint"], "links": {}}
    ctx.file("info.bzl", "".join(["{} = {}\n".format(name, repr(value)) for name, value in info.items()]), executable = False)
    ctx.file("layer.json", json.encode_indent(layer), executable = False)
    ctx.file("location", folder, executable = False)
    ctx.file("BUILD.bazel", _BUILD.format(
        toolchain_bzl = repr(str(Label("//rules_rocm/private/rules:toolchain.bzl"))),
        needs = ctx.attr.needs,
    ))

_local_rocm = repository_rule(
    implementation = _local_rocm_impl,
    attrs = {"needs": attr.string_list(), "state": attr.label(mandatory = True)},
)

def local_rocm(name, needs):
    """Declares `:layer` and info.bzl for the ROCm at ROCM_PATH. If none is there, ERROR in info.bzl says so.

    Args:
      name: the repository's name.
      needs: the layers below this one.
    """
    _probe(name = name + "_probe")
    _local_rocm(name = name, needs = needs, state = state_label(name + "_probe"))
