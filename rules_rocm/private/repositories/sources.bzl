"""Chooses between a project's locked source and the user's checkout of it.

Bazel's own --override_repository takes only a folder with Bazel files at its top, and then loads that tree's BUILD
files. So the repository that users override is an empty "signpost", which we use only to learn the folder's path.
tools/overrides.sh also turns the flag into an environment variable, which works for any folder.
"""

load("//rules_rocm/private:names.bzl", "DOWNLOADS", "JAX_CHECKOUTS", "OPTIONAL_PARTS", "SOURCES")
load(":drivers.bzl", "ask_driver", "is_absolute", "kept_path")
load(":probe.bzl", "read_state", "run_with_next_command", "state_label", "write_state")

MANIFEST = "manifest.json"

_ANCHOR = "anchor"
_SIGNPOST = "not-overridden-rules-rocm"
_VARIABLE = "ROCM_WHEELS_SOURCE_"

_HEAD = """\
load({settings_bzl}, "passed")
load({sources_bzl}, "source_conditions", "source_info")

package(default_visibility = ["//visibility:public"])

source_conditions(from_checkout = {from_checkout})
"""
_LOCKED = 'alias(name = "{part}", actual = "@rocm_toolchains//:{source}.{part}")\n'
_CHECKOUT = """\
source_info(name = "info", {info})
passed(name = "required")
alias(name = "archives", actual = ":info")
"""

def _signpost_impl(ctx):
    ctx.file("BUILD.bazel", "")
    ctx.file(_SIGNPOST, "")

_signpost = repository_rule(implementation = _signpost_impl)

def _refuse_misspelt_variables(ctx):
    known = [_VARIABLE + source.upper() for source in SOURCES + JAX_CHECKOUTS]

    # Bazel reruns this rule only for variables that it has read by name, so read the likely misspellings.
    likely = [_VARIABLE + name for name in ["CLANG", "JAXLIB", "OPENXLA", "TORCH", "TORCHAUDIO", "TORCHVISION"] + SOURCES + JAX_CHECKOUTS]
    for variable in likely + list(ctx.os.environ):
        if variable.startswith(_VARIABLE) and variable not in known and ctx.getenv(variable):
            fail("{} names no source, so its checkout would go unused. Use one of {}.".format(variable, ", ".join(known)))

def _checkout(ctx):
    _refuse_misspelt_variables(ctx)
    variable = _VARIABLE + ctx.attr.source.upper()
    folder = ctx.getenv(variable, "")
    if folder:
        if not is_absolute(folder):
            fail("{} is \"{}\". Give it an absolute path.".format(variable, folder))
        path = ctx.path(folder)
        if not path.is_dir:
            fail("the checkout for {}, {}, is not a folder. Correct {}.".format(ctx.attr.source, folder, variable))
        return path.realpath
    top = ctx.path(ctx.attr.signpost).dirname

    # This is what makes Bazel run the rule again when the override comes or goes.
    ctx.watch(top.get_child(_SIGNPOST))
    return None if top.get_child(_SIGNPOST).exists else top.realpath

def _probe_impl(ctx):
    checkout = _checkout(ctx)
    if not checkout:
        write_state(ctx, {})
        return
    run_with_next_command(ctx)
    for file in [_ANCHOR, MANIFEST]:
        ctx.file(file, executable = False)
    arguments = [checkout, ctx.attr.source, MANIFEST, kept_path(ctx, ctx.name + ".json")]
    write_state(ctx, ask_driver(ctx, "stacks.checkouts.main", arguments, "the checkout for " + ctx.attr.source), [_ANCHOR, MANIFEST])

_probe = repository_rule(
    implementation = _probe_impl,
    attrs = {"signpost": attr.label(mandatory = True), "source": attr.string(mandatory = True)},
)

def _source_choice_impl(ctx):
    checkout = read_state(ctx)
    build = _HEAD.format(from_checkout = bool(checkout), **{name + "_bzl": repr(str(Label("//rules_rocm/private/rules:{}.bzl".format(name)))) for name in ["settings", "sources"]})
    if checkout:
        files = {"anchor": _ANCHOR, "manifest": MANIFEST}
        info = checkout["tree"] | checkout["history"] | {name: str(ctx.attr.state.same_package_label(file)) for name, file in files.items()}
        build += _CHECKOUT.format(info = ", ".join(["{} = {}".format(name, repr(value)) for name, value in info.items()]))
    for part in DOWNLOADS + OPTIONAL_PARTS + ([] if checkout else ["archives", "info", "required"]):
        build += _LOCKED.format(part = part, source = ctx.attr.source)
    ctx.file("BUILD.bazel", build)

_source_choice = repository_rule(
    implementation = _source_choice_impl,
    attrs = {"source": attr.string(mandatory = True), "state": attr.label(mandatory = True)},
)

def source_choice(name):
    """Declares `@NAME`, for users to override, and `@rocm_source_NAME`, for our own targets to depend on."""
    _source_choice(name = "rocm_source_" + name, source = name, state = state_label(checkout_by_manifest(name)))

def checkout_by_manifest(name):
    """Declares `@NAME`, for users to override, and a probe that holds the checkout's MANIFEST.

    An edit then costs one file's hash, where an archive would be written and read again in whole.

    Args:
      name: one of SOURCES or JAX_CHECKOUTS.

    Returns:
      The probe's name. Its state is empty if there is no checkout.
    """
    _signpost(name = name)
    _probe(name = "rocm_probe_" + name, signpost = "@{}//:BUILD.bazel".format(name), source = name)
    return "rocm_probe_" + name
