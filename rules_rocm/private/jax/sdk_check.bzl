"""The rule that refuses a tree of JAX which the chosen stack cannot build."""

load("//drivers:rocm_wheels/stacks/jax_sdks.bzl", "DEBIAN_ERROR", "sdk_error")
load("//rules_rocm/private:providers.bzl", "RocmStackInfo")

def _sdk_check_impl(ctx):
    stack = ctx.attr._stack[RocmStackInfo]
    if stack.name == "debian":
        fail(DEBIAN_ERROR)
    error = ctx.attr.tree and sdk_error(json.decode(ctx.attr.tree), stack.name, stack.rocm_version, ctx.attr.stock_jaxlib)
    if error:
        fail(error)
    return [config_common.FeatureFlagInfo(value = "passed")]

sdk_check = rule(
    implementation = _sdk_check_impl,
    attrs = {
        "stock_jaxlib": attr.bool(),
        "tree": attr.string(doc = "The fields of JaxTree, as JSON. Without it, only the stack is checked."),
        "_stack": attr.label(default = Label("@rocm_toolchains//:info")),
    },
)
