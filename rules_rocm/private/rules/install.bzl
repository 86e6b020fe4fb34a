"""Installs wheels in a Python environment of the host."""

load("@bazel_skylib//lib:paths.bzl", "paths")
load("@rocm_toolchains//:locked.bzl", "PYTHONS")
load("//rules_rocm/private:settings.bzl", "flag_name")
load(":command.bzl", "run_script")
load(":driver.bzl", "DRIVER_ATTRS")

def _wheel_install_impl(ctx):
    request = ctx.actions.declare_file(ctx.label.name + ".json")
    ctx.actions.write(request, json.encode_indent({
        "replaces": ctx.attr.replaces,
        "settings": {"manylinux_flag": flag_name("manylinux"), "python_flag": flag_name("python"), "pythons": sorted(PYTHONS)},
        "wheels": [file.short_path for file in ctx.files.wheel],
    }))

    # No other driver needs this library, so it is not in their runtime. It appears beside our own package.
    drivers = paths.join(ctx.workspace_name, paths.dirname(ctx.file._launch.short_path))
    library = {paths.normalize(paths.join(drivers, file.path.partition("/dist-packages/")[2])): file for file in ctx.files._installer}
    return run_script(
        ctx,
        module = "cli.install_wheels",
        arguments = ["--request=" + request.short_path],
        code = ctx.attr._code,
        files = [depset([request] + ctx.files.wheel)],
        links = library,
    )

wheel_install = rule(
    doc = "For `bazel run`: installs wheels in the user's environment, wholly or not at all; see docs/guides/editing.md#install-the-wheels-in-your-environment.",
    implementation = _wheel_install_impl,
    executable = True,
    attrs = DRIVER_ATTRS | {
        "checked": attr.string_list(doc = "See settings_checked."),
        "replaces": attr.string_list(doc = "Projects that go, besides those of the wheels' own names. * and ? are wildcards."),
        "wheel": attr.label(mandatory = True, allow_files = True, doc = "A set, or any target whose files are wheels or folders of them."),
        "_code": attr.label(default = Label("//drivers:cli.install_wheels")),
        "_installer": attr.label(default = Label("@rocm_installer//:files")),
    },
)
