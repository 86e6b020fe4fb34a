"""Rules that say what AOTriton is built for, and that join its parts."""

load("@bazel_skylib//rules:common_settings.bzl", "BuildSettingInfo")
load("//rules_rocm/private:attention.bzl", "ALL_PROCESSORS", "aotriton_targets", "decide_attention", "unbuildable")
load("//rules_rocm/private:providers.bzl", "GpuTargetsInfo", "RocmAotritonInfo", "RocmAttentionInfo", "RocmImagesInfo", "RocmSourceInfo")
load("//rules_rocm/private:settings.bzl", "flag_name")
load("//rules_rocm/private:windows.bzl", "NO_IMAGES", "images_error", "is_windows")
load(":driver.bzl", "DRIVER_ATTRS", "run_driver")
load(":transitions.bzl", "SHARING_ATTRS", "across_named_axes")

_IMAGES_FLAG = {
    "linux_images": attr.label(providers = [RocmImagesInfo], doc = "Set on Windows alone."),
    "_images": attr.label(default = Label("//config:aotriton_images")),
}
_GPU_TARGETS = _IMAGES_FLAG | {"_gpu_targets": attr.label(default = Label("//config:targets"))}

def _version(info):
    return info[RocmSourceInfo].version if info else ""

def _is_handed_over(ctx):
    """Returns whether this is a Windows build that was given the images of a Linux build."""
    return bool(ctx.attr.linux_images and ctx.attr.linux_images[RocmImagesInfo].version)

def _released(ctx):
    """Returns the processors for which upstream's images are locked and wanted."""
    is_wanted = ctx.attr.aotriton and ctx.attr._images[BuildSettingInfo].value == "released" and not _is_handed_over(ctx)
    return list(ctx.attr.aotriton[RocmSourceInfo].images) if is_wanted else []

def _unreleased(ctx):
    served = aotriton_targets(ctx.attr._gpu_targets[GpuTargetsInfo].targets, _version(ctx.attr.aotriton)).served
    return [processor for processor in served if processor not in _released(ctx)]

def _obstacle(ctx):
    """An obstacle keeps only the images from being compiled, and not the library. Windows compiles none."""
    compiles = ctx.attr.aotriton and _unreleased(ctx) and not ctx.attr.linux_images
    return ctx.attr.aotriton[RocmSourceInfo].obstacle if compiles else ""

def _attention_decision_impl(ctx):
    images = ctx.attr.linux_images
    decision = decide_attention(
        ctx.attr._setting[BuildSettingInfo].value,
        ctx.attr._gpu_targets[GpuTargetsInfo].targets,
        _version(ctx.attr.torch),
        _version(ctx.attr.aotriton),
        bool(images or _version(ctx.attr.triton)),
        _obstacle(ctx),
        lacks_images = images and not _is_handed_over(ctx) and _unreleased(ctx),
    )
    if decision.error:
        fail(decision.error)
    compiled = [] if images else [processor for processor in decision.served if processor not in _released(ctx)]
    cost = ["AOTriton's images for {} are compiled, at about 20 CPU-hours for each GPU".format(", ".join(compiled))] if compiled else []
    print("\n  ".join(["torch " + _version(ctx.attr.torch)] + decision.lines + cost))  # buildifier: disable=print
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
    if _obstacle(ctx):
        fail("{}. {}.".format(*unbuildable(version, _obstacle(ctx))))
    split = aotriton_targets(ctx.attr._gpu_targets[GpuTargetsInfo].targets, version)
    if split.error:
        fail(split.error)
    lacking = "AOTriton {} has no kernels for {}".format(version, ", ".join(split.unserved))
    if not split.served:
        fail("{}. Add one of {} to {}.".format(lacking, ", ".join(aotriton_targets(ALL_PROCESSORS, version).served), flag_name("gfx")))
    error = ctx.attr.linux_images and _unreleased(ctx) and images_error(ctx.attr.linux_images[RocmImagesInfo], ctx.attr.aotriton[RocmSourceInfo], split.served)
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

def _aotriton_image_targets_impl(ctx):
    info = ctx.attr.aotriton[RocmSourceInfo]
    released = [] if ctx.attr.origin == "all_compiled" else _released(ctx)
    wants_released = ctx.attr.origin == "released"
    processors = [it for it in ctx.attr.gpu_targets[GpuTargetsInfo].targets if (it in released) == wants_released]
    if processors and info.obstacle and not wants_released and not ctx.attr.linux_images:
        fail("the images for {} would be compiled, and {}. {}.".format(", ".join(processors), *unbuildable(info.version, info.obstacle)))
    return [GpuTargetsInfo(targets = processors)]

aotriton_image_targets = rule(
    doc = "The part of AOTriton's GPU list whose images have one origin.",
    implementation = _aotriton_image_targets_impl,
    attrs = _IMAGES_FLAG | {
        "aotriton": attr.label(mandatory = True),
        "gpu_targets": attr.label(mandatory = True, providers = [GpuTargetsInfo]),
        "origin": attr.string(mandatory = True, values = ["all_compiled", "compiled", "released"], doc = "`all_compiled` passes over the released images."),
    },
)

_IMAGE_ATTRS = {
    "aotriton": attr.label(mandatory = True, providers = [RocmSourceInfo]),
    "images": attr.label_list(doc = "One archive for each of `gpu_targets` that `released` lacks, in their order; on Windows, one for all."),
    "released": attr.label_list(doc = "Upstream's archives of images."),
}

def _image_paths(ctx, processors):
    """Returns the path of each processor's archive."""
    files = {file.basename: file for file in ctx.files.released}
    released = {processor: files[name] for processor, name in ctx.attr.aotriton[RocmSourceInfo].images.items() if name in files}
    others = [processor for processor in processors if processor not in released]
    if others and not ctx.files.images:
        fail("{}: {}".format(ctx.attr.wheel, NO_IMAGES))
    archives = released | dict(zip(others, ctx.files.images * len(others) if is_windows(ctx) else ctx.files.images))
    return {processor: archives[processor].path for processor in processors}

def _aotriton_prefix_impl(ctx):
    folder = ctx.actions.declare_directory(ctx.label.name)
    archive = ctx.actions.declare_file(ctx.label.name + ".tar")
    processors = ctx.attr.gpu_targets[GpuTargetsInfo].targets
    run_driver(
        ctx,
        function = "building.aotriton.prefix.merge_prefix",
        request = {
            "images": _image_paths(ctx, processors),
            "label": ctx.attr.wheel,
            "library": ctx.file.library.path,
        },
        inputs = [ctx.file.library] + ctx.files.images + ctx.files.released,
        outputs = [folder, archive],
        mnemonic = "RocmMergePrefix",
        progress_message = "Joining %{label} for " + ", ".join(processors),
    )
    return [DefaultInfo(files = depset([folder])), RocmAotritonInfo(archive = archive, name_suffix = ctx.attr.name_suffix)]

aotriton_prefix = rule(
    doc = "AOTriton's install prefix.",
    implementation = _aotriton_prefix_impl,
    cfg = across_named_axes,
    attrs = DRIVER_ATTRS | SHARING_ATTRS | _IMAGE_ATTRS | {
        "checked": attr.string_list(doc = "See settings_checked."),
        "gpu_targets": attr.label(mandatory = True, providers = [GpuTargetsInfo]),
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
            "images": _image_paths(ctx, processors),
            "label": ctx.attr.wheel,
            "version": info.version,
        },
        inputs = ctx.files.images + ctx.files.released,
        outputs = [archive],
        mnemonic = "RocmHandOverImages",
        progress_message = "Packing %{label} for " + (", ".join(processors) or "no GPU"),
    )
    return [DefaultInfo(files = depset([archive]))]

aotriton_images = rule(
    doc = "The images that a Windows build takes from a Linux build, as one archive.",
    implementation = _aotriton_images_impl,
    attrs = DRIVER_ATTRS | _IMAGE_ATTRS | {
        "checked": attr.string_list(doc = "See settings_checked."),
        "gpu_targets": attr.label(providers = [GpuTargetsInfo], doc = "Without it, the archive holds no image."),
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
