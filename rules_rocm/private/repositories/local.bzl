"""The ROCm that is installed on this machine, as a layer.

An action's input is layer.json, which holds a fingerprint of the ROCm's content. The folder's name
is in `location` beside it, which is no input, so the same ROCm in another folder gives the same keys.
"""

load("//rules_rocm/private:amd_sdk.bzl", "amd_sdk")

_DEFAULT_FOLDER = "/opt/rocm"

_BUILD = """\
load({toolchain_bzl}, "rocm_layer")

rocm_layer(name = "layer", manifest = "layer.json", needs = {needs}, visibility = ["//visibility:public"])
"""

# What stands in facts.bzl beside an error.
_NO_FACTS = {"fingerprint": "", "llvm": 0, "sdk": {"version": "0.0.0"}, "targets": []}

def _describe(ctx, folder):
    if not folder.startswith("/"):
        return {"error": "ROCM_PATH is {}. Give it an absolute path, such as {}.".format(repr(folder), _DEFAULT_FOLDER)}
    reader = ctx.path(Label("//drivers:rocm_wheels/local_rocm.py"))
    ctx.watch(reader)
    start = ctx.path(Label("@rocm_runtime//:start_program"))
    ctx.report_progress("Reading the ROCm in " + folder)
    result = ctx.execute([start, "python3", "-I", "-S", "-B", "-X", "utf8", reader, folder], timeout = 3600)
    if result.return_code:
        fail("cannot read the ROCm in {}: {}".format(folder, result.stderr.strip()))
    found = json.decode(result.stdout)
    for path in found["listed"]:
        ctx.path(path).readdir(watch = "yes")
    for path in found["watched"]:
        ctx.watch(path)
    return found

def _local_rocm_impl(ctx):
    folder = ctx.getenv("ROCM_PATH", "").strip() or _DEFAULT_FOLDER
    found = _NO_FACTS | _describe(ctx, folder)
    facts = {"ERROR": found["error"], "LLVM": found["llvm"], "SDK": amd_sdk(**found["sdk"]), "TARGETS": found["targets"]}
    layer = {"archives": [], "files": {}, "installed": found["fingerprint"], "links": {}}
    ctx.file("facts.bzl", "".join(["{} = {}\n".format(name, repr(value)) for name, value in facts.items()]), executable = False)
    ctx.file("layer.json", json.encode_indent(layer), executable = False)
    ctx.file("location", folder, executable = False)
    ctx.file("BUILD.bazel", _BUILD.format(
        toolchain_bzl = repr(str(Label("//rules_rocm/private/rules:toolchain.bzl"))),
        needs = ctx.attr.needs,
    ))

local_rocm = repository_rule(
    doc = "Gives `:layer` and facts.bzl for the ROCm at ROCM_PATH. If none is there, ERROR in facts.bzl says so.",
    implementation = _local_rocm_impl,
    attrs = {"needs": attr.string_list(doc = "The layers below this one.")},
)
