"""Repositories of locked files from pip's indexes."""

load("//rules_rocm/private:windows.bzl", "IS_WINDOWS")
load(":drivers.bzl", "pip_folder", "python_command")
load(":logins.bzl", "start_download")

_PACKAGE = 'package(default_visibility = ["//visibility:public"])\n'

def _download(ctx, *, requirements, kind, subject, system = "Linux"):
    """Downloads what a requirements file pins, and returns the files' names. Messages call the file `subject`."""
    finder = ctx.path(Label("//drivers:rocm_wheels/stacks/find_wheels.py"))
    ctx.watch(finder)
    python = python_command(ctx)
    ctx.report_progress("Looking up {}".format(subject))
    result = ctx.execute(python + [finder, pip_folder(ctx), requirements, ctx.attr.python, kind, system])
    if result.return_code:
        fail("{}: {}".format(subject, result.stderr.strip()))

    files = json.decode(result.stdout)
    pending = [start_download(ctx, {file["url"]: file["auth"]}, file["file"], file["sha256"]) for file in files]
    for download in pending:
        download.wait()
    return [file["file"] for file in files]

def _fetch(ctx, *, name, **kwargs):
    ctx.file("BUILD.bazel", _PACKAGE + "filegroup(name = {}, srcs = {})\n".format(repr(name), _download(ctx, **kwargs)))
    return ctx.repo_metadata(reproducible = True)

def _driver_packages_impl(ctx):
    requirements = ctx.path(ctx.attr.requirements)
    ctx.watch(requirements)
    for wheel in _download(ctx, requirements = requirements, kind = "wheel", subject = ctx.attr.requirements):
        ctx.extract(wheel)
        ctx.delete(wheel)
    ctx.file("BUILD.bazel", 'exports_files(["BUILD.bazel"])\n')
    return ctx.repo_metadata(reproducible = True)

driver_packages = repository_rule(
    doc = "Wheels that are unpacked, for the drivers' own Python to import.",
    implementation = _driver_packages_impl,
    attrs = {"python": attr.string(mandatory = True), "requirements": attr.label(mandatory = True)},
)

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
    return _fetch(ctx, requirements = requirements, kind = "wheel", name = "wheels", subject = ctx.attr.requirements, system = ctx.attr.system)

_wheels = repository_rule(
    implementation = _wheels_impl,
    attrs = {"python": attr.string(mandatory = True), "requirements": attr.label(mandatory = True), "system": attr.string(mandatory = True)},
)

def _choice_impl(ctx):
    aliases = {ctx.original_name: {"@rocm_toolchains//:python_is_" + version: "for_" + version for version in ctx.attr.linux}}
    aliases["for_default_python"] = {"//conditions:default": "for_" + ctx.attr.linux.keys()[0]}
    for version, label in ctx.attr.linux.items():
        aliases["for_" + version] = {str(IS_WINDOWS): ctx.attr.windows[version], "//conditions:default": label}
    ctx.file("BUILD.bazel", _PACKAGE + "".join(["alias(name = {}, actual = select({}))\n".format(repr(name), choices) for name, choices in aliases.items()]))

_choice = repository_rule(implementation = _choice_impl, attrs = {system: attr.string_dict(mandatory = True) for system in ["linux", "windows"]})

def python_packages(name, requirements, pythons):
    """Declares `@NAME`, which stands for the file's wheels for the chosen Python and system. Only those are fetched.

    Args:
      name: the repository's name.
      requirements: the file's label.
      pythons: the locked versions, the default first.
    """
    wheels = {"linux": {}, "windows": {}}
    for system, prefix in (("linux", name), ("windows", name + "_windows")):
        for version in pythons:
            repository = "{}_python{}".format(prefix, version)
            _wheels(name = repository, python = version, requirements = requirements, system = system.title())
            wheels[system][version] = "@{}//:wheels".format(repository)
    _choice(name = name, **wheels)
