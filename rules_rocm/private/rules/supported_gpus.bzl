"""Refuses a GPU list that a project cannot be built for."""

load("//drivers:rocm_wheels/base/gpu_table.bzl", "PROCESSORS")
load("//rules_rocm/private:providers.bzl", "GpuTargetsInfo")
load("//rules_rocm/private:settings.bzl", "flag_name")
load("//rules_rocm/private:suggestions.bzl", "did_you_mean")

def _gpu_support_impl(ctx):
    wheel, supported = ctx.attr.wheel, ctx.attr.supported_gpus
    if not supported:
        fail("{}: `supported_gpus` is empty. List the GPU targets that the project supports, or leave it out.".format(wheel))
    for name in supported:
        if name not in PROCESSORS:
            fail("{}: \"{}\" in `supported_gpus` is not a GPU target. {}List targets without features, as in [\"gfx942\"].".format(wheel, name, did_you_mean(name, PROCESSORS)))
    others = [target for target in ctx.attr._gpu_targets[GpuTargetsInfo].targets if target.partition(":")[0] not in supported]
    if others:
        fail("{} cannot be built for {}. Give {} only GPUs that the project supports: {}.".format(wheel, ", ".join(others), flag_name("gfx"), ", ".join(supported)))
    return [config_common.FeatureFlagInfo(value = "supported")]

_gpu_support = rule(
    implementation = _gpu_support_impl,
    attrs = {
        "supported_gpus": attr.string_list(),
        "wheel": attr.string(mandatory = True, doc = "The label that messages name."),
        "_gpu_targets": attr.label(default = Label("//config:targets")),
    },
)

def supported_gpus_condition(name, *, wheel, supported_gpus):
    """Declares a condition for settings_checked, which holds or else fails the analysis.

    Args:
      name: the condition's name.
      wheel: the label that messages name.
      supported_gpus: see rocm_wheel.

    Returns:
      The condition's label.
    """
    private = {"tags": ["manual"], "visibility": ["//visibility:private"]}
    _gpu_support(name = name + ".flag", supported_gpus = supported_gpus, wheel = wheel, **private)
    native.config_setting(name = name, flag_values = {name + ".flag": "supported"}, **private)
    return ":" + name
