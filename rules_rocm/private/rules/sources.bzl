"""Describes a project's source to other rules: its version, its commit and where it comes from."""

load("@bazel_skylib//rules:common_settings.bzl", "bool_setting")
load("//rules_rocm/private:providers.bzl", "RocmSourceInfo")

def locked_info(source):
    """Returns the attributes of source_info that say where a lock's source comes from."""
    repository, commit = source["repository"], source["commit"]
    is_local = repository.startswith("file:") or repository.startswith("/")
    return {
        "commit": commit,
        "description": "source: {} at {}".format(repository, commit),
        "origin": "{} at {}".format("a local repository" if is_local else repository, commit),
    }

def _source_info_impl(ctx):
    info = RocmSourceInfo(
        anchor = ctx.file.anchor,
        commit = ctx.attr.commit,
        description = ctx.attr.description,
        dirty = ctx.attr.dirty,
        images = ctx.attr.images,
        manifest = ctx.file.manifest,
        needs = ctx.attr.needs,
        obstacle = ctx.attr.obstacle,
        origin = ctx.attr.origin or ctx.attr.description.removeprefix("source: "),
        project = ctx.attr.project,
        release = ctx.attr.release,
        version = ctx.attr.version,
    )
    return [info, config_common.FeatureFlagInfo(value = ctx.attr.kind)]

source_info = rule(
    doc = "The fields of RocmSourceInfo, and the kind of tree for select().",
    implementation = _source_info_impl,
    attrs = {
        "anchor": attr.label(allow_single_file = True),
        "commit": attr.string(),
        "description": attr.string(),
        "dirty": attr.bool(),
        "images": attr.string_dict(),
        "kind": attr.string(mandatory = True, values = ["absent", "debian", "upstream"], doc = "A `debian` tree has Debian's packaging in it."),
        "manifest": attr.label(allow_single_file = True),
        "needs": attr.string_list(),
        "obstacle": attr.string(),
        "origin": attr.string(doc = "Needed only where the description names a folder."),
        "project": attr.string(),
        "release": attr.string(),
        "version": attr.string(),
    },
)

# buildifier: disable=unnamed-macro
def source_conditions(from_checkout):
    """Declares the conditions on the package's `info` and `required`.

    Args:
      from_checkout: whether the user's checkout stands for the locked source.
    """
    bool_setting(name = "from_checkout", build_setting_default = from_checkout)
    native.config_setting(name = "is_checkout", flag_values = {":from_checkout": "true"})
    native.config_setting(name = "is_developed", flag_values = {":from_checkout": "true", Label("//config:develop"): "true"})
    for kind in ["absent", "debian", "upstream"]:
        native.config_setting(name = "is_" + kind, flag_values = {":info": kind})

    # If the source is absent, using this condition fails the analysis with a message that says how to get it.
    native.config_setting(name = "is_present", flag_values = {":required": "passed"})
