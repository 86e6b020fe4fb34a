"""The development mode's single action, which replaces the prepare and build steps. docs/guides/editing.md describes it."""

load("//rules_rocm/private:providers.bzl", "RocmRequestInfo")
load(":driver.bzl", "DRIVER_ATTRS", "HOST_ANCHOR", "run_driver")

def _kept_build_impl(ctx):
    steps = {"build": ctx.attr.build, "prepare": ctx.attr.prepare}
    request = {name: step[RocmRequestInfo].fields for name, step in steps.items()}
    inputs = depset(transitive = [step[OutputGroupInfo].inputs for step in steps.values()])
    outputs = [ctx.actions.declare_file(ctx.label.name + suffix) for suffix in ctx.attr.suffixes]
    run_driver(
        ctx,
        step = "request",
        function = "building.develop.develop_wheel",
        code = ctx.attr.code,
        request = request,
        inputs = [file for file in inputs.to_list() if file.path != request["build"]["source"]],
        outputs = [outputs[0]],
        named_outputs = outputs[1:],
        host = ctx.file._host,
        # Never cache the result: it is only as correct as the project's own incremental build.
        execution_requirements = {"no-cache": "1", "no-remote": "1"},
        mnemonic = "RocmDevelopWheel",
        progress_message = "Compiling (watch with `run //:progress`) " + request["build"]["label"],
    )
    return [DefaultInfo(files = depset(outputs))]

kept_build = rule(
    doc = "Carries out a prepare_request and a build_request in a tree that is kept.",
    implementation = _kept_build_impl,
    attrs = DRIVER_ATTRS | {
        "build": attr.label(mandatory = True, providers = [RocmRequestInfo]),
        "code": attr.label(mandatory = True, doc = "Lists the driver's files and the recipe's."),
        "prepare": attr.label(mandatory = True, providers = [RocmRequestInfo]),
        "suffixes": attr.string_list(mandatory = True, doc = "Of the outputs' names."),
        "_host": attr.label(default = HOST_ANCHOR, allow_single_file = True),
    },
)
