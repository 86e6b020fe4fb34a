"""The rules behind rocm_release."""

load("@bazel_skylib//rules:common_settings.bzl", "BuildSettingInfo")
load("//rules_rocm/private:providers.bzl", "RocmWheelInfo")
load("//rules_rocm/private:settings.bzl", "flag_name")
load(":driver.bzl", "DRIVER_ATTRS", "run_driver")
load(":transitions.bzl", "into_matrix_entry")

_MatrixEntryInfo = provider(doc = "One GPU family's wheels for one Python.", fields = {"python": "str: such as 3.13."})

_NAMING_ATTRS = {
    "wheel": attr.string(mandatory = True, doc = "The label that messages name."),
    "_stack_name": attr.label(default = Label("//config:stack")),
}

def _matrix_entry_impl(ctx):
    if ctx.attr._develop[BuildSettingInfo].value:
        fail("{} skips checks that a release needs. Add {}=false.".format(flag_name("develop"), flag_name("develop")))
    finished = depset(transitive = [wheel[RocmWheelInfo].finished for wheel in ctx.attr.wheels])

    # Built wheels are folders. Plain files are prebuilt wheels, which are left out, since pip finds them on their
    # index.
    return [DefaultInfo(files = depset([file for file in finished.to_list() if file.is_directory])), _MatrixEntryInfo(python = ctx.attr.python)]

matrix_entry = rule(
    doc = "The folders of some wheels and of the built wheels that they need, for one GPU list and one Python.",
    implementation = _matrix_entry_impl,
    attrs = {
        "gfx": attr.string(mandatory = True),
        "python": attr.string(mandatory = True),
        "wheels": attr.label_list(cfg = into_matrix_entry, providers = [RocmWheelInfo]),
        "_develop": attr.label(default = Label("//config:develop")),
    },
)

def _require_some(ctx, parts):
    if not parts:
        fail("{} has nothing for this system on the `{}` stack. See its `systems` and `exclude`, or change {}.".format(
            ctx.attr.wheel,
            ctx.attr._stack_name[BuildSettingInfo].value,
            flag_name("stack"),
        ))

def _release_folder_impl(ctx):
    _require_some(ctx, ctx.attr.entries)
    folder = ctx.actions.declare_directory(ctx.attr.folder)
    sets = [{"folders": [file.path for file in entry.files.to_list()], "python": entry[_MatrixEntryInfo].python} for entry in ctx.attr.entries]
    run_driver(
        ctx,
        function = "release.finishing.gather.gather_wheels",
        request = {"label": ctx.attr.wheel, "sets": sets},
        inputs = ctx.files.entries,
        outputs = [folder],
        # Copying locally is quicker than a download, and the caches already hold each wheel.
        execution_requirements = {"no-cache": "1", "no-remote": "1"},
        mnemonic = "RocmGatherWheels",
        progress_message = "Gathering the wheels of %{label}",
    )
    return [DefaultInfo(files = depset([folder]))]

release_folder = rule(
    doc = "One family's wheels, for every Python.",
    implementation = _release_folder_impl,
    attrs = DRIVER_ATTRS | _NAMING_ATTRS | {
        "entries": attr.label_list(providers = [_MatrixEntryInfo]),
        "folder": attr.string(mandatory = True),
        "_code": attr.label(default = Label("//drivers:release.finishing.gather")),
    },
)

def _release_listing_impl(ctx):
    _require_some(ctx, ctx.attr.folders)
    return [DefaultInfo(files = depset(ctx.files.folders))]

release_listing = rule(
    doc = "Every family's folder.",
    implementation = _release_listing_impl,
    attrs = _NAMING_ATTRS | {"folders": attr.label_list()},
)

def _release_matrix_impl(ctx):
    matrix = ctx.actions.declare_file(ctx.label.name + ".json")
    ctx.actions.write(matrix, ctx.attr.json + "\n")
    script = ctx.actions.declare_file(ctx.label.name + (".cmd" if ctx.attr.is_windows else ".sh"))
    ctx.actions.write(script, '@type "%~dpn0.json"\r\n' if ctx.attr.is_windows else '#!/bin/sh\nexec cat "${0%.sh}.json"\n', is_executable = True)
    return [DefaultInfo(executable = script, files = depset([matrix]), runfiles = ctx.runfiles([matrix]))]

release_matrix = rule(
    doc = "Prints a release's matrix. It needs no download, not even the drivers' Python.",
    implementation = _release_matrix_impl,
    executable = True,
    attrs = {"is_windows": attr.bool(), "json": attr.string(mandatory = True)},
)
