"""The rule that says what a set of the PyTorch packages will build, and roughly what that costs."""

load("//drivers:rocm_wheels/base/projects.bzl", "PROJECTS")
load("//rules_rocm/private:providers.bzl", "GpuTargetsInfo", "RocmSourceInfo")

_IMAGE_MINUTES = 20 * 60

def _amount(minutes):
    return "{} CPU-minutes".format(minutes) if minutes < 120 else "{} CPU-hours".format((minutes + 30) // 60)

def _set_outlook_impl(ctx):
    targets = ctx.attr._gpu_targets[GpuTargetsInfo].targets
    lines, total = [], 0
    for source in [it[RocmSourceInfo] for it in ctx.attr.sources if it[RocmSourceInfo].version]:
        once, for_each_target = PROJECTS[source.project]["cpu_minutes"]
        minutes = once + for_each_target * len(targets)
        lines.append("{} {}: {}".format(source.project, source.version, _amount(minutes)))
        total += minutes
    for processor in ctx.attr.compiled_images[GpuTargetsInfo].targets if ctx.attr.compiled_images else []:
        lines.append("AOTriton's images for {}: {}".format(processor, _amount(_IMAGE_MINUTES)))
        total += _IMAGE_MINUTES
    heading = "For {}, with an empty compile cache, the set takes roughly {}:".format(", ".join(targets), _amount(total))
    print("\n  ".join([heading] + lines))  # buildifier: disable=print
    return []

set_outlook = rule(
    implementation = _set_outlook_impl,
    attrs = {
        "checked": attr.string_list(doc = "See settings_checked."),
        "compiled_images": attr.label(providers = [GpuTargetsInfo], doc = "The GPUs whose AOTriton images are compiled."),
        "sources": attr.label_list(providers = [RocmSourceInfo], doc = "One that the stack lacks is left out."),
        "_gpu_targets": attr.label(default = Label("//config:targets")),
    },
)
