"""Rules that say what AOTriton is built for, and that join its parts."""

load("@bazel_skylib//rules:common_settings.bzl", "BuildSettingInfo")
load("//rules_rocm/private:attention.bzl", "ALL_PROCESSORS", "aotriton_targets", "decide_attention", "unbuildable")
load("//rules_rocm/private:providers.bzl", "GpuTargetsInfo", "RocmAotritonInfo", "RocmAttentionInfo", "RocmImagesInfo", "RocmSourceInfo")
load("//rules_rocm/private:settings.bzl", "flag_name")
load("//rules_rocm/private:windows.bzl", "images_error", "is_windows")
load(":driver.bzl", "DRIVER_ATTRS", "run_driver")
load(":transitions.bzl", "SHARING_ATTRS", "across_named_axes")

_GPU_TARGETS = {
    "linux_images": attr.label(providers = [RocmImagesInfo], doc = "Set on Windows alone."),
    "_gpu_targets": attr.label(default = Label("//config:targets")),
}

def _version(info):
    return info[RocmSourceInfo].version if info else ""

def _obstacle(info):
    return info[RocmSourceInfo].obstacle if info else ""

def _attention_decision_impl(ctx):
    images = ctx.attr.linux_images
    decision = decide_attention(
        ctx.attr._setting[BuildSettingInfo].value,
        ctx.attr._gpu_targets[GpuTargetsInfo].targets,
        _version(ctx.attr.torch),
        _version(ctx.attr.aotriton),
        bool(images or _version(ctx.attr.triton)),
        _obstacle(ctx.attr.aotriton),
        lacks_images = images and not images[RocmImagesInfo].version,
    )
    if decision.error:
        fail(decision.error)
    print("\n  ".join(["torch " + _version(ctx.attr.torch)] + decision.lines))  # buildifier: disable=print
    return [
        RocmAttentionInfo(features = decision.features, processors = decision.served),
        config_common.FeatureFlagInfo(value = "on" if decision.on else "off"),
    ]

attention_decision = rule(
    doc = "Decides and prints which GPUs get flash attention. Its attributes are the three sources' info.",
    implementation = _attention_decision_impl,
    attrs = _GPU_TARGETS | {
        "aotriton": attr.label(),
        "torch": attr.label(mandatory = True),
        "triton": attr.label(mandatory = True),
        "_setting": attr.label(default = Label("//config:flash_attention")),
    },
)

def _aotriton_gpu_targets_impl(ctx):
    version = _version(ctx.attr.aotriton)
    if _obstacle(ctx.attr.aotriton):
        fail("{}. {}.".format(*unbuildable(version, _obstacle(ctx.attr.aotriton))))
    split = aotriton_targets(ctx.attr._gpu_targets[GpuTargetsInfo].targets, version)
    if split.error:
        fail(split.error)
    lacking = "AOTriton {} has no kernels for {}".format(version, ", ".join(split.unserved))
    if not split.served:
        fail("{}. Add one of {} to {}.".format(lacking, ", ".join(aotriton_targets(ALL_PROCESSORS, version).served), flag_name("gfx")))
    error = ctx.attr.linux_images and images_error(ctx.attr.linux_images[RocmImagesInfo], ctx.attr.aotriton[RocmSourceInfo], split.served)
    if error:
        fail(error)
    if split.unserved:
        print("{}, and is built for {}.".format(lacking, ", ".join(split.served)))  # buildifier: disable=print
    return [GpuTargetsInfo(targets = split.served)]

aotriton_gpu_targets = rule(
    doc = "The part of the GPU list that this AOTriton serves.",
    implementation = _aotriton_gpu_targets_impl,
    attrs = _GPU_TARGETS | {"aotriton": attr.label(mandatory = True), "required": attr.label(mandatory = True)},
)

def _aotriton_prefix_impl(ctx):
    folder = ctx.actions.declare_directory(ctx.label.name)
    archive = ctx.actions.declare_file(ctx.label.name + ".tar")
    processors = ctx.attr.gpu_targets[GpuTargetsInfo].targets
    images = ctx.files.images * len(processors) if is_windows(ctx) else ctx.files.images
    run_driver(
        ctx,
        function = "building.aotriton.prefix.merge_prefix",
        request = {
            "images": {processor: file.path for processor, file in zip(processors, images)},
            "label": ctx.attr.wheel,
            "library": ctx.file.library.path,
        },
        inputs = [ctx.file.library] + ctx.files.images,
        outputs = [folder, archive],
        mnemonic = "RocmMergePrefix",
        progress_message = "Joining %{label} for " + ", ".join(processors),
    )
    return [DefaultInfo(files = depset([folder])), RocmAotritonInfo(archive = archive, name_suffix = ctx.attr.name_suffix)]

aotriton_prefix = rule(
    doc = "AOTriton's install prefix.",
    implementation = _aotriton_prefix_impl,
    cfg = across_named_axes,
    attrs = DRIVER_ATTRS | SHARING_ATTRS | {
        "checked": attr.string_list(doc = "See settings_checked."),
        "gpu_targets": attr.label(mandatory = True, providers = [GpuTargetsInfo]),
        "images": attr.label_list(doc = "One archive for each of `gpu_targets`, in their order; on Windows, one for all."),
        "library": attr.label(mandatory = True, allow_single_file = True),
        "name_suffix": attr.string(),
        "wheel": attr.string(mandatory = True, doc = "The label that messages name."),
        "_code": attr.label(default = Label("//drivers:building.aotriton.prefix")),
    },
)

def _aotriton_images_impl(ctx):
    archive = ctx.actions.declare_file(ctx.label.name + ".tar")
    processors = ctx.attr.gpu_targets[GpuTargetsInfo].targets if ctx.attr.gpu_targets else []
    info = ctx.attr.aotriton[RocmSourceInfo]
    run_driver(
        ctx,
        function = "building.aotriton.hand_over.hand_over",
        request = {
            "commit": info.commit,
            "images": {processor: file.path for processor, file in zip(processors, ctx.files.images)},
            "label": ctx.attr.wheel,
            "version": info.version,
        },
        inputs = ctx.files.images,
        outputs = [archive],
        mnemonic = "RocmHandOverImages",
        progress_message = "Packing %{label} for " + (", ".join(processors) or "no GPU"),
    )
    return [DefaultInfo(files = depset([archive]))]

aotriton_images = rule(
    doc = "The images that a Windows build takes from a Linux build, as one archive.",
    implementation = _aotriton_images_impl,
    attrs = DRIVER_ATTRS | {
        "aotriton": attr.label(mandatory = True, providers = [RocmSourceInfo]),
        "checked": attr.string_list(doc = "See settings_checked."),
        "gpu_targets": attr.label(providers = [GpuTargetsInfo], doc = "Without it, the archive holds no image."),
        "images": attr.label_list(doc = "One archive for each of `gpu_targets`, in their order."),
        "wheel": attr.string(mandatory = True, doc = "The label that messages name."),
        "_code": attr.label(default = Label("//drivers:building.aotriton.hand_over")),
    },
)

def _aotriton_for_torch_impl(ctx):
    prefix = ctx.attr.prefix
    if RocmAotritonInfo not in prefix or prefix[RocmAotritonInfo].name_suffix:
        fail("{}: torch cannot link against {}. Name a rocm_aotriton target with no `name_suffix`.".format(flag_name("aotriton"), prefix.label))
    return [DefaultInfo(files = depset([prefix[RocmAotritonInfo].archive]))]

aotriton_for_torch = rule(
    doc = "An install prefix that torch can use, as one archive.",
    implementation = _aotriton_for_torch_impl,
    attrs = {"prefix": attr.label(mandatory = True, allow_files = True)},
)
