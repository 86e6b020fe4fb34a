"""Writes @rocm_library_sources, which names the locked sources of LIBRARIES and downloads none of them."""

load("//rules_rocm/private:names.bzl", "LIBRARIES")

_HEAD = """\
load({settings_bzl}, "passed", "refusal")
load({sources_bzl}, "source_info")

package(default_visibility = ["//visibility:public"])

"""

_PRESENT = """\
source_info(name = "{name}", kind = "debian", project = "{name}", version = {version})
alias(name = "{name}.archives", actual = "@rocm_debian_{name}//:archives")
"""

_ABSENT = """\
alias(name = "{name}", actual = ":required")
alias(name = "{name}.archives", actual = ":required")
"""

_OLDER_LOCK = (
    "Debian's PyTorch needs the sources of {}, which the `debian` lock lacks. Remove `rocm.debian(lock = ...)` from " +
    "MODULE.bazel to use the lock that comes with the rules, or write yours anew with `rocm-wheels lock`."
)

def _library_sources_impl(ctx):
    build = _HEAD.format(**{name + "_bzl": repr(str(Label("//rules_rocm/private/rules:{}.bzl".format(name)))) for name in ["settings", "sources"]})
    missing = [name for name in LIBRARIES if name not in ctx.attr.versions]
    if missing:
        build += 'refusal(name = "required", message = {})\n'.format(repr(_OLDER_LOCK.format(", ".join(missing))))
    else:
        build += 'passed(name = "required")\n'
    for name in LIBRARIES:
        build += _ABSENT.format(name = name) if name in missing else _PRESENT.format(name = name, version = repr(ctx.attr.versions[name]))
    ctx.file("BUILD.bazel", build)

_library_sources = repository_rule(
    implementation = _library_sources_impl,
    attrs = {"versions": attr.string_dict(doc = "Debian's version of each library that the lock has.")},
)

def declare_library_sources(lock):
    """Declares the repository, given a valid `debian` lock. Its `required` fails the analysis if a source is missing."""
    versions = {name: lock["sources"][name][0]["version"] for name in LIBRARIES if lock["sources"].get(name)}
    _library_sources(name = "rocm_library_sources", versions = versions)
