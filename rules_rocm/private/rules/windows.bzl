"""Rules that check the settings against the operating system, and that give Windows the images from a Linux build."""

load("@bazel_skylib//rules:common_settings.bzl", "BuildSettingInfo")
load("//rules_rocm/private:providers.bzl", "RocmImagesInfo")
load("//rules_rocm/private:windows.bzl", "SYSTEM_ATTRS", "is_windows", "system_error")

_SETTINGS = ["compile_cache", "develop", "isolation", "shards", "stack"]

def _system_settings_impl(ctx):
    error = system_error(windows = is_windows(ctx), **{name: getattr(ctx.attr, "_" + name)[BuildSettingInfo].value for name in _SETTINGS})
    if error:
        fail(error)
    return []

system_settings = rule(
    doc = "Fails the analysis if a setting does not suit the system.",
    implementation = _system_settings_impl,
    attrs = SYSTEM_ATTRS | {"_" + name: attr.label(default = Label("//config:" + name)) for name in _SETTINGS},
)

def _linux_images_impl(ctx):
    return [
        DefaultInfo(files = depset(ctx.files.archive)),
        RocmImagesInfo(commit = ctx.attr.commit, processors = ctx.attr.processors, version = ctx.attr.version),
    ]

linux_images = rule(
    doc = "AOTriton's images as a Linux build left them. With no attribute, it says that there are none.",
    implementation = _linux_images_impl,
    attrs = {"archive": attr.label(allow_single_file = True), "commit": attr.string(), "processors": attr.string_list(), "version": attr.string()},
)
