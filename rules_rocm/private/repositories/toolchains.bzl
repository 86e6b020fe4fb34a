"""Writes @rocm_toolchains, whose targets stacks.bzl declares."""

_HEAD = """\
load({stacks_bzl}, "declare_choices", "declare_stack")
load("//:locked.bzl", "LAYERS", "PYTHONS", "STACKS")
{loads}
package(default_visibility = ["//visibility:public"])
"""

# Only this package looks at the host's ROCm, and it is loaded only when that stack is chosen.
_LOCAL_LOADS = 'load("@rocm_local//:info.bzl", "ERROR", "LLVM", "SDK", "TARGETS")'
_LOCAL_STACK = '{"error": ERROR, "llvm_version": LLVM, "processors": TARGETS, "sdk": SDK} | STACKS["linux"]["local"]'

# A repository of the extension sees all the others, so MODULE.bazel need not name each project's.
_LABELS = "def extension_label(text):\n    return Label(text)\n"

def _head(loads):
    return _HEAD.format(stacks_bzl = repr(str(Label("//rules_rocm/private:stacks.bzl"))), loads = loads)

def _toolchains_repository_impl(ctx):
    stacks = json.decode(ctx.attr.stacks)
    layers = sorted({layer: None for by_name in stacks.values() for stack in by_name.values() for layer in stack.get("layers", [])})
    ctx.file("labels.bzl", _LABELS)
    ctx.file("locked.bzl", "LAYERS = {}\nPYTHONS = {}\nSTACKS = {}\n".format(layers, ctx.attr.pythons, stacks))

    ctx.file("BUILD.bazel", _head("") + "declare_choices(LAYERS, PYTHONS, {})\n".format(ctx.attr.glibcs))
    for system, by_name in stacks.items():
        for name, stack in by_name.items():
            is_installed = name == "local" and "error" not in stack
            loads, value = (_LOCAL_LOADS, _LOCAL_STACK) if is_installed else ("", "STACKS[%r][%r]" % (system, name))
            ctx.file("{}/{}/BUILD.bazel".format(system, name), _head(loads) + "declare_stack(%r, %r, %s, LAYERS)\n" % (name, system, value))

toolchains_repository = repository_rule(
    implementation = _toolchains_repository_impl,
    attrs = {
        "glibcs": attr.string_dict(mandatory = True, doc = "See declare_choices."),
        "pythons": attr.string_dict(mandatory = True, doc = "See declare_choices."),
        "stacks": attr.string(mandatory = True, doc = "The stacks by system and name, as JSON."),
    },
)
