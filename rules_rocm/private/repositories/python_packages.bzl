"""Repositories of locked files from pip's indexes."""

load("@bazel_tools//tools/build_defs/repo:utils.bzl", "get_auth")
load(":drivers.bzl", "pip_folder")

_PACKAGE = 'package(default_visibility = ["//visibility:public"])\n'

def _fetch(ctx, *, requirements, kind, name, subject):
    """Downloads what a requirements file pins, as the filegroup `name`. Messages call the file `subject`."""
    finder = ctx.path(Label("//drivers:rocm_wheels/find_wheels.py"))
    ctx.watch(finder)
    start = ctx.path(Label("@rocm_runtime//:start_program"))
    ctx.report_progress("Looking up {}".format(subject))
    result = ctx.execute([start, "python3", "-I", "-S", "-B", "-X", "utf8", finder, pip_folder(ctx), requirements, ctx.attr.python, kind])
    if result.return_code:
        fail("{}: {}".format(subject, result.stderr.strip()))

    files = json.decode(result.stdout)
    pending = [ctx.download(file["url"], file["file"], file["sha256"], auth = get_auth(ctx, [file["url"]]), block = False) for file in files]
    for download in pending:
        download.wait()
    ctx.file("BUILD.bazel", _PACKAGE + "filegroup(name = {}, srcs = {})\n".format(repr(name), [file["file"] for file in files]))
    return ctx.repo_metadata(reproducible = True)

def _sdist_impl(ctx):
    subject = "the sdist " + ctx.original_name
    if "==" not in ctx.attr.requirement or "\n" in ctx.attr.requirement or ctx.attr.requirement.lstrip().startswith("-"):
        fail("{}: {} is not an exact requirement. Write NAME==VERSION.".format(subject, repr(ctx.attr.requirement)))
    ctx.file("requirement.txt", "{} --hash=sha256:{}\n".format(ctx.attr.requirement, ctx.attr.sha256.strip().lower().removeprefix("sha256:")))
    return _fetch(ctx, requirements = ctx.path("requirement.txt"), kind = "sdist", name = ctx.original_name, subject = subject)

sdist = repository_rule(
    implementation = _sdist_impl,
    attrs = {name: attr.string(mandatory = True) for name in ["python", "requirement", "sha256"]},
)

def _wheels_impl(ctx):
    requirements = ctx.path(ctx.attr.requirements)
    ctx.watch(requirements)
    return _fetch(ctx, requirements = requirements, kind = "wheel", name = "wheels", subject = ctx.attr.requirements)

_wheels = repository_rule(
    implementation = _wheels_impl,
    attrs = {"python": attr.string(mandatory = True), "requirements": attr.label(mandatory = True)},
)

def _choice_impl(ctx):
    choices = {"@rocm_toolchains//:python_is_" + version: label for version, label in ctx.attr.wheels.items()}
    ctx.file("BUILD.bazel", "".join([
        _PACKAGE,
        "alias(name = {}, actual = select({}))\n".format(repr(ctx.original_name), choices),
        'alias(name = "for_default_python", actual = {})\n'.format(repr(ctx.attr.wheels.values()[0])),
    ]))

_choice = repository_rule(implementation = _choice_impl, attrs = {"wheels": attr.string_dict(mandatory = True)})

def python_packages(name, requirements, pythons):
    """Declares `@NAME`, which stands for the file's wheels for the chosen Python. Only those are fetched.

    Args:
      name: the repository's name.
      requirements: the file's label.
      pythons: the locked versions, the default first.
    """
    wheels = {}
    for version in pythons:
        repository = "{}_python{}".format(name, version)
        _wheels(name = repository, python = version, requirements = requirements)
        wheels[version] = "@{}//:wheels".format(repository)
    _choice(name = name, wheels = wheels)
