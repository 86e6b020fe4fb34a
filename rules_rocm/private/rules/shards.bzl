"""Spreads a build's compiles over actions of their own. docs/guides/ci.md#remote-execution describes them."""

load("@bazel_skylib//rules:common_settings.bzl", "BuildSettingInfo")
load("//rules_rocm/private:providers.bzl", "RocmRequestInfo")
load("//rules_rocm/private:settings.bzl", "flag_name", "shards_error")
load(":driver.bzl", "DRIVER_ATTRS", "HOST_ANCHOR", "run_driver")

_HOST = "host"

def _shard_count_impl(ctx):
    count = ctx.attr._shards[BuildSettingInfo].value
    error = shards_error(count, ctx.attr._compile_cache[BuildSettingInfo].value)
    if error:
        fail("{}: {}".format(flag_name("shards"), error))

    # The development mode uses no shards, since it keeps its objects in a tree on this machine.
    return [BuildSettingInfo(value = 0 if ctx.attr._develop[BuildSettingInfo].value else count)]

shard_count = rule(
    doc = "The checked number of shards of each kind.",
    implementation = _shard_count_impl,
    attrs = {
        "_compile_cache": attr.label(default = Label("//config:compile_cache")),
        "_develop": attr.label(default = Label("//config:develop")),
        "_shards": attr.label(default = Label("//config:shards")),
    },
)

def _compile_shard(ctx, build, name, common, own):
    output = ctx.actions.declare_file("{}/{}.tar".format(ctx.label.name, name))
    label = "{}'s shard {}".format(build.fields["label"], name)
    run_driver(
        ctx,
        step = name,
        function = "building.sharding.shard.compile_shard",
        request = {"common": common.path, "label": label, "own": own.path, "rootfs": build.fields["rootfs"]},
        inputs = depset([common, own], transitive = [build.rootfs_files]),
        outputs = [output],
        host = ctx.file._host,
        mnemonic = "RocmCompileShard",
        progress_message = "Compiling " + label,
    )
    return output

def _joined_record(ctx, results):
    output = ctx.actions.declare_file(ctx.label.name + "/compiles.jsonl")
    run_driver(
        ctx,
        step = "record",
        function = "building.sharding.shard.join_records",
        request = {"results": [file.path for file in results]},
        inputs = results,
        outputs = [output],
        mnemonic = "RocmJoinRecords",
        progress_message = "Joining the records of %{label}",
    )
    return output

def _sharded_request_impl(ctx):
    count = ctx.attr._count[BuildSettingInfo].value
    inputs = ctx.attr.request[OutputGroupInfo].inputs
    if not count:
        return [DefaultInfo(files = ctx.attr.request.files), OutputGroupInfo(inputs = inputs)]

    # Bazel needs all actions before the configure step runs, so every shard is declared, even if it gets no file.
    build = ctx.attr.request[RocmRequestInfo]
    names = {kind: ["{}-{}".format(kind.replace(":", "_"), number) for number in range(count)] for kind in [_HOST] + list(build.fields["gfx"])}
    sources = {name: ctx.actions.declare_file("{}/{}.sources.tar.zst".format(ctx.label.name, name)) for group in names.values() for name in group}
    common = ctx.actions.declare_file(ctx.label.name + "/common.tar.zst")
    if len(ctx.files._costs) > 1:
        fail("{}: {} has {} files. Give one build's compiles.jsonl.".format(flag_name("shard_costs"), ctx.attr._costs.label, len(ctx.files._costs)))
    run_driver(
        ctx,
        step = "configure",
        function = "building.sharding.configure.configure",
        code = ctx.attr.configure_code,
        request = {
            "build": build.fields,
            "costs": ctx.files._costs[0].path if ctx.files._costs else None,
            "shards": {kind: [sources[name].path for name in group] for kind, group in names.items()},
        },
        inputs = depset(ctx.files._costs, transitive = [inputs]),
        outputs = [common],
        named_outputs = sources.values(),
        host = ctx.file._host,
        mnemonic = "RocmConfigureShards",
        progress_message = "Recording the compiles of " + build.fields["label"],
    )
    results = {name: _compile_shard(ctx, build, name, common, own) for name, own in sources.items()}

    request = ctx.actions.declare_file(ctx.label.name + ".json")
    ctx.actions.write(request, json.encode_indent(build.fields | {"shards": [file.path for file in results.values()]}))
    groups = {name: [file] for name, file in results.items()} | {"configure": [common] + sources.values(), "record": [_joined_record(ctx, results.values())], "shards": results.values()}
    return [DefaultInfo(files = depset([request])), OutputGroupInfo(inputs = depset(results.values(), transitive = [inputs]), **groups)]

sharded_request = rule(
    doc = """A build_request with its shards' results added; with no shards, that request itself.

The output groups `configure`, `record`, `shards`, and one for each shard, such as `host-0`, stop short of the build.""",
    implementation = _sharded_request_impl,
    attrs = DRIVER_ATTRS | {
        "configure_code": attr.label(mandatory = True, doc = "Lists the driver's files and the recipe's."),
        "request": attr.label(mandatory = True, providers = [RocmRequestInfo]),
        "_code": attr.label(default = Label("//drivers:building.sharding.shard")),
        "_costs": attr.label(default = Label("//config:shard_costs"), allow_files = True),
        "_count": attr.label(default = Label("//rules_rocm/private:shard_count")),
        "_host": attr.label(default = HOST_ANCHOR, allow_single_file = True),
    },
)
