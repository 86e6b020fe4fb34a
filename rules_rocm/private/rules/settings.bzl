"""Rules that check the build settings against the stack. None of them needs a download."""

load("@bazel_skylib//rules:common_settings.bzl", "BuildSettingInfo")
load("//rules_rocm/private:providers.bzl", "RocmBuildFlagsInfo", "RocmEnvironmentInfo", "RocmLayerInfo", "RocmManylinuxInfo", "RocmPythonInfo", "RocmStackInfo", "RocmStampInfo")
load("//rules_rocm/private:settings.bzl", "flag_name", "parse_commit", "parse_date", "parse_manylinux", "parse_python", "parse_version_suffix", "variables_error")

def _refusal_impl(ctx):
    fail(ctx.attr.message)

refusal = rule(
    doc = "Stands for something that the chosen stack lacks.",
    implementation = _refusal_impl,
    attrs = {"message": attr.string(mandatory = True)},
)

def _passed_impl(ctx):
    return [config_common.FeatureFlagInfo(value = ctx.attr.value)]

passed = rule(
    doc = "The opposite of a refusal, for select().",
    implementation = _passed_impl,
    attrs = {"checks": attr.label_list(allow_files = True, doc = "Targets that fail the analysis if something is wrong."), "value": attr.string(default = "passed")},
)

def _stack_info_impl(ctx):
    return [RocmStackInfo(llvm_version = ctx.attr.llvm_version, name = ctx.attr.stack, processors = ctx.attr.processors, rocm_version = ctx.attr.rocm_version)]

stack_info = rule(
    implementation = _stack_info_impl,
    attrs = {"llvm_version": attr.int(), "processors": attr.string_list(), "rocm_version": attr.string(), "stack": attr.string()},
)

def _python_version_impl(ctx):
    version, error = parse_python(ctx.attr._setting[BuildSettingInfo].value, ctx.attr.locked)
    if error:
        fail("{}: {}".format(flag_name("python"), error))
    return [config_common.FeatureFlagInfo(value = version)]

python_version = rule(
    doc = "The chosen Python's version, for select().",
    implementation = _python_version_impl,
    attrs = {"locked": attr.string_list(mandatory = True), "_setting": attr.label(default = Label("//config:python"))},
)

def _manylinux_setting_impl(ctx):
    baselines = [int(version.partition(".")[2]) for version in ctx.attr.glibcs]
    minor, error = parse_manylinux(ctx.attr._setting[BuildSettingInfo].value, min(baselines))
    if error:
        fail("{}: {}".format(flag_name("manylinux"), error))
    baseline = max([it for it in baselines if it <= minor])
    return [RocmManylinuxInfo(glibc_minor = minor), config_common.FeatureFlagInfo(value = "2.{}".format(baseline))]

manylinux_setting = rule(
    doc = "The limit for wheels' tags. For select(), it is the newest locked glibc within that limit.",
    implementation = _manylinux_setting_impl,
    attrs = {"glibcs": attr.string_list(mandatory = True), "_setting": attr.label(default = Label("//config:manylinux"))},
)

def _rocm_python_impl(ctx):
    return [RocmPythonInfo(layer = ctx.attr.layer[RocmLayerInfo], program = ctx.attr.program, version = ctx.attr.version)]

rocm_python = rule(
    implementation = _rocm_python_impl,
    attrs = {"layer": attr.label(mandatory = True, providers = [RocmLayerInfo]), "program": attr.string(), "version": attr.string(mandatory = True)},
)

def _environment_flag_impl(ctx):
    variables = {}
    for setting in ctx.build_setting_value:
        name, equals, value = setting.partition("=")
        if name in ctx.attr.reserved:
            fail("{} sets {}, which {}. Remove it.".format(flag_name(ctx.label.name), name, ctx.attr.reserved[name]))
        variables[name] = value
        if not equals:
            fail("{}: \"{}\" has no value. Write NAME=VALUE.".format(flag_name(ctx.label.name), setting))
    error = variables_error(variables, flag_name(ctx.label.name))
    if error:
        fail(error)
    return [RocmEnvironmentInfo(variables = variables)]

environment_flag = rule(
    doc = "A flag that takes NAME=VALUE, any number of times.",
    implementation = _environment_flag_impl,
    attrs = {"reserved": attr.string_dict(doc = "Further names that it may not set, each with the reason.")},
    build_setting = config.string_list(flag = True, repeatable = True),
)

def _build_flags_impl(ctx):
    return [RocmBuildFlagsInfo(values = {flag.label.name: flag[BuildSettingInfo].value for flag in ctx.attr.flags})]

build_flags = rule(
    doc = "Collects the flags whose values go into the requests of the build steps.",
    implementation = _build_flags_impl,
    attrs = {"flags": attr.label_list(providers = [BuildSettingInfo])},
)

def _stamp_part(ctx, name, parse, *, channels, example):
    """Returns the date or the commit, or "" if the channel does not use it, so that changing it reruns nothing."""
    channel, text = ctx.attr._channel[BuildSettingInfo].value, getattr(ctx.attr, "_" + name)[BuildSettingInfo].value
    if not text and channel in channels:
        fail("the {} channel puts a {} in each version. Add {}={}.".format(channel, name, flag_name(name), example))
    value, error = parse(text) if text else ("", None)
    if error:
        fail("{}: {}".format(flag_name(name), error))
    return value if channel in channels else ""

def _version_stamp_impl(ctx):
    local, error = parse_version_suffix(ctx.attr._suffix[BuildSettingInfo].value, ctx.attr.stack[RocmStackInfo].rocm_version)
    if error:
        fail("{}: {}".format(flag_name("version_suffix"), error))
    build_number = ctx.attr._build_number[BuildSettingInfo].value
    if build_number < 1:
        fail("{}: {} is not a build number. Give 1 or more.".format(flag_name("build_number"), build_number))
    return [RocmStampInfo(
        build_number = build_number,
        channel = ctx.attr._channel[BuildSettingInfo].value,
        date = _stamp_part(ctx, "date", parse_date, channels = ["dev", "nightly"], example = "$(date -u +%Y%m%d)"),
        commit = _stamp_part(ctx, "commit", parse_commit, channels = ["dev"], example = "$(git rev-parse HEAD)"),
        local = local,
    )]

version_stamp = rule(
    implementation = _version_stamp_impl,
    attrs = {
        "stack": attr.label(mandatory = True),
        "_build_number": attr.label(default = Label("//config:build_number")),
        "_channel": attr.label(default = Label("//config:channel")),
        "_commit": attr.label(default = Label("//config:commit")),
        "_date": attr.label(default = Label("//config:date")),
        "_suffix": attr.label(default = Label("//config:version_suffix")),
    },
)
