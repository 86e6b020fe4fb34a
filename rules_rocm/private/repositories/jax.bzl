"""Declares the repositories of JAX's lock, and @rocm_jax, whose targets jax/choices.bzl declares."""

load("//rules_rocm/private:names.bzl", "JAX_CHECKOUTS")
load(":probe.bzl", "read_state", "state_label")
load(":sources.bzl", "MANIFEST", "checkout_by_manifest")
load(":therock.bzl", "git_source", "locked_files")

_BUILD = """\
load({choices_bzl}, "declare_choices")

package(default_visibility = ["//visibility:public"])

declare_choices({arguments})
"""

def _choices_impl(ctx):
    checkouts = {}
    for name, label in ctx.attr.states.items():
        state = read_state(ctx, label)
        if state:
            checkouts[name] = state | {"manifest": str(label.same_package_label(MANIFEST))}
    arguments = json.decode(ctx.attr.arguments) | {"checkouts": checkouts}
    ctx.file("BUILD.bazel", _BUILD.format(choices_bzl = repr(str(Label("//rules_rocm/private/jax:choices.bzl"))), arguments = ", ".join(["{} = {}".format(name, repr(value)) for name, value in arguments.items()])))

_choices = repository_rule(
    implementation = _choices_impl,
    attrs = {"arguments": attr.string(mandatory = True), "states": attr.string_keyed_label_dict(mandatory = True)},
)

def _by_hash(files, kind):
    return {file["sha256"]: file | {"file": file["sha256"], "kind": kind} for file in files}

def _declare_downloads(lock):
    source = lock["source"]
    if source["commit"]:
        git_source(name = "rocm_jax_source", source = json.encode({"commit": source["commit"], "repository": source["repository"], "submodules": []}))
    locked_files(name = "rocm_jax_bazel", files = json.encode(_by_hash(lock["bazel"]["packages"], "conda").values()))
    locked_files(name = "rocm_jax_downloads", files = json.encode((_by_hash(lock["downloads"], "url") | _by_hash(lock["packages"], "python")).values()))
    for number, wheel in enumerate(lock["stock"]):
        locked_files(name = "rocm_jax_stock_{}".format(number), files = json.encode([wheel | {"file": wheel["path"], "kind": "python"}]))

def declare_jax(lock, error, pythons):
    """Declares the repositories.

    Args:
      lock: a valid lock, or None.
      error: why there is none.
      pythons: the stack's Python versions, the default first.
    """
    if lock:
        _declare_downloads(lock)
    _choices(
        name = "rocm_jax",
        arguments = json.encode({"error": error, "lock": lock, "pythons": pythons}),
        states = {name: state_label(checkout_by_manifest(name)) for name in JAX_CHECKOUTS},
    )
