"""The transitions between the configurations of a release's matrix entries.

Bazel runs an action once for each configuration. So a step that does not depend on the GPU list or the Python version
clears that setting, and then runs once for all entries. Outside a release these transitions do nothing, so no output's
path changes.
"""

load("//rules_rocm/private:providers.bzl", "RocmPreparedInfo")

_IN_RELEASE = str(Label("//rules_rocm/private:in_release"))
_AXES = {name: str(Label("//config:" + name)) for name in ["gfx", "python"]}
_SETTINGS = _AXES.values() + [_IN_RELEASE]

def _into_matrix_entry_impl(_, attr):
    return {_AXES["gfx"]: attr.gfx, _AXES["python"]: attr.python, _IN_RELEASE: True}

into_matrix_entry = transition(implementation = _into_matrix_entry_impl, inputs = [], outputs = _SETTINGS)

def _without(settings, axes):
    return {label: "" if settings[_IN_RELEASE] and name in axes else settings[label] for name, label in _AXES.items()}

def _across_named_impl(settings, attr):
    return _without(settings, attr.shared_across)

def _across_all_impl(settings, _):
    return _without(settings, _AXES)

# For a rule that has SHARING_ATTRS.
across_named_axes = transition(implementation = _across_named_impl, inputs = _SETTINGS, outputs = _AXES.values())
_across_all_entries = transition(implementation = _across_all_impl, inputs = _SETTINGS, outputs = _AXES.values())

SHARING_ATTRS = {"shared_across": attr.string_list(doc = "`gfx` or `python`: what neither this target nor its dependencies need.")}

def _shared_files_impl(ctx):
    return [DefaultInfo(files = depset(ctx.files.srcs))]

shared_files = rule(
    doc = "A filegroup of targets that need no GPU list or Python. A select() among them still sees both.",
    implementation = _shared_files_impl,
    attrs = {"srcs": attr.label_list(cfg = _across_all_entries)},
)

def _shared_step_impl(ctx):
    is_same = ctx.attr.request[RocmPreparedInfo].declared == ctx.attr.shared_request[0][RocmPreparedInfo].declared
    return [DefaultInfo(files = depset(ctx.files.shared_step if is_same else ctx.files.step))]

_shared_step = rule(
    implementation = _shared_step_impl,
    attrs = {
        "request": attr.label(),
        "shared_request": attr.label(cfg = _across_all_entries),
        "shared_step": attr.label(cfg = _across_all_entries),
        "step": attr.label(),
    },
)

def shared_step(name, *, step, request, **kwargs):
    """Provides a step's outputs, built once for all matrix entries unless a user's select() changes the request."""
    _shared_step(name = name, request = request, shared_request = request, shared_step = step, step = step, **kwargs)
