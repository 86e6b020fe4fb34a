"""A repository of the wheels that a requirements file pins."""

load("@bazel_tools//tools/build_defs/repo:utils.bzl", "get_auth")

_BUILD = """\
filegroup(name = {name}, srcs = {wheels}, visibility = ["//visibility:public"])
"""

def _python_packages_impl(ctx):
    requirements = ctx.path(ctx.attr.requirements)
    ctx.watch(requirements)
    finder = ctx.path(Label("//drivers:rocm_wheels/find_wheels.py"))
    ctx.watch(finder)
    start = ctx.path(Label("@rocm_runtime//:start_program"))
    pip = ctx.path(Label("@rocm_pip//:BUILD.bazel")).dirname.get_child("usr/lib/python3/dist-packages")
    ctx.report_progress("Looking up the wheels of {}".format(ctx.attr.requirements))
    result = ctx.execute([start, "python3", "-I", "-S", "-B", "-X", "utf8", finder, pip, requirements])
    if result.return_code:
        fail("{}: {}".format(ctx.attr.requirements, result.stderr.strip()))

    wheels = json.decode(result.stdout)
    pending = [
        ctx.download(wheel["url"], wheel["file"], wheel["sha256"], auth = get_auth(ctx, [wheel["url"]]), block = False)
        for wheel in wheels
    ]
    for download in pending:
        download.wait()
    ctx.file("BUILD.bazel", _BUILD.format(name = repr(ctx.original_name), wheels = [wheel["file"] for wheel in wheels]))
    return ctx.repo_metadata(reproducible = True)

python_packages = repository_rule(
    implementation = _python_packages_impl,
    attrs = {"requirements": attr.label(mandatory = True)},
)
