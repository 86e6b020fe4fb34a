"""The rule behind //config:targets."""

load("@bazel_skylib//rules:common_settings.bzl", "BuildSettingInfo")
load("//rules_rocm/private:gfx.bzl", "parse_gfx")
load("//rules_rocm/private:providers.bzl", "GpuTargetsInfo")

def _gpu_targets_impl(ctx):
    flag = "--{}//config:gfx".format("@rules_rocm" if ctx.label.repo_name else "")
    parsed = parse_gfx(ctx.attr.gfx[BuildSettingInfo].value, ctx.attr.llvm_version)
    if parsed.error:
        fail("{}: {}".format(flag, parsed.error))
    if parsed.expansions:
        print("{}: {}".format(flag, "; ".join(parsed.expansions)))  # buildifier: disable=print
    listing = ctx.actions.declare_file(ctx.label.name + ".txt")
    ctx.actions.write(listing, "".join([target + "\n" for target in parsed.targets]))
    return [
        DefaultInfo(files = depset([listing])),
        GpuTargetsInfo(targets = parsed.targets),
        config_common.FeatureFlagInfo(value = "valid"),
    ]

gpu_targets = rule(
    doc = "Checks the GPU list, and writes it with one canonical target per line.",
    implementation = _gpu_targets_impl,
    attrs = {
        "gfx": attr.label(mandatory = True, providers = [BuildSettingInfo]),
        "llvm_version": attr.int(mandatory = True),
    },
)

def checked_gpu_targets():
    """Returns a value for a label attribute that holds back all downloads until the list is checked.

    Bazel analyses a target's dependencies side by side, fetching as it goes, but it settles the
    target's select() conditions before it starts on any of them.
    """
    return select({Label("//rules_rocm/private:gpu_targets_are_valid"): Label("//config:targets")})
