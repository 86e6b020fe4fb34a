"""Rules that write the JSON requests for JAX's drivers, which rocm_wheels/building/jax/requests.py reads."""

load("//rules_rocm/private:providers.bzl", "GpuTargetsInfo", "RocmBuildFlagsInfo", "RocmPythonInfo", "RocmStackInfo")
load(":command.bzl", "run_script")
load(":driver.bzl", "DRIVER_ATTRS", "HOST_ANCHOR", "STEP_PROGRAM", "run_in_worker", "step_flags")
load(":requests.bzl", "ROOTFS_ATTRS", "describe_rootfs")
load(":toolchain.bzl", "TOOLCHAIN_TYPE")

_TreesInfo = provider(
    doc = "The trees of a build of JAX.",
    fields = {
        "checkouts": "dict of str to File: the manifests of the other checkouts.",
        "commit": "str: the top tree's.",
        "top": "list of File: the top tree's manifest or archives.",
    },
)

_PinnedInfo = provider(doc = "The files of JAX's lock.", fields = {"request": "dict: the request's `pinned`."})

# This is not named `python`, so describe_rootfs gives the same build environment for every Python version. JAX's build
# downloads its own Python.
_PYTHON = {"python_version": attr.label(default = Label("@rocm_toolchains//:python"))}
_STACK = {"_stack": attr.label(default = Label("@rocm_toolchains//:info"))}
_HOST = {"_host": attr.label(default = HOST_ANCHOR, allow_single_file = True)}

def _jax_trees_impl(ctx):
    checkouts = {name: target.files.to_list()[0] for name, target in ctx.attr.checkouts.items()}
    return [DefaultInfo(files = depset(ctx.files.top + checkouts.values())), _TreesInfo(checkouts = checkouts, commit = ctx.attr.commit, top = ctx.files.top)]

jax_trees = rule(
    implementation = _jax_trees_impl,
    attrs = {"checkouts": attr.string_keyed_label_dict(allow_files = True), "commit": attr.string(), "top": attr.label(allow_files = True)},
)

def _jax_pinned_impl(ctx):
    by_hash = {file.basename: file.path for file in ctx.files.files}
    request = {part: {name: by_hash[sha256] for name, sha256 in getattr(ctx.attr, part).items()} for part in ["downloads", "packages"]}
    request["bazel"] = [file.path for file in ctx.files.bazel]
    return [DefaultInfo(files = depset(ctx.files.bazel + ctx.files.files)), _PinnedInfo(request = request)]

jax_pinned = rule(
    implementation = _jax_pinned_impl,
    attrs = {
        "bazel": attr.label(mandatory = True),
        "downloads": attr.string_dict(doc = "The SHA-256 of each URL."),
        "files": attr.label(mandatory = True, doc = "The downloads and packages, each named after its SHA-256."),
        "packages": attr.string_dict(doc = "The SHA-256 of each file name."),
    },
)

def _write(ctx, request):
    file = ctx.actions.declare_file(ctx.label.name + ".json")
    ctx.actions.write(file, json.encode_indent(request))
    return file

def _jax_request_impl(ctx):
    trees = ctx.attr.trees[_TreesInfo]
    uses_bazel = bool(ctx.attr.pinned)
    rootfs, rootfs_files = describe_rootfs(ctx, [], lambda file: file.path, [ctx.attr._compile_cache_layer] if uses_bazel else [])
    request = {
        "develop": ctx.attr.develop,
        "label": ctx.attr.wheel,
        "python": ctx.attr.python_version[RocmPythonInfo].version,
        "rootfs": rootfs,
        "trees": {"checkouts": {name: file.path for name, file in trees.checkouts.items()}, "commit": trees.commit, "top": [file.path for file in trees.top]},
        "unbuilt": ctx.attr.unbuilt,
        "wheels": [wheel for wheel in ctx.attr.wheels if wheel not in ctx.attr.unbuilt],
    }
    if uses_bazel:
        request |= ctx.attr._build_flags[RocmBuildFlagsInfo].values
        request["gfx"] = ctx.attr.gpu_targets[GpuTargetsInfo].targets
        request["pinned"] = ctx.attr.pinned[_PinnedInfo].request
        request["stack"] = ctx.attr._stack[RocmStackInfo].name
    inputs = depset(ctx.files.trees + ctx.files.pinned, transitive = [rootfs_files])
    return [DefaultInfo(files = depset([_write(ctx, request)])), OutputGroupInfo(inputs = inputs)]

jax_request = rule(
    doc = "Asks for some of JAX's wheels.",
    implementation = _jax_request_impl,
    toolchains = [TOOLCHAIN_TYPE],
    attrs = ROOTFS_ATTRS | _PYTHON | _STACK | {
        "develop": attr.bool(),
        "gpu_targets": attr.label(providers = [GpuTargetsInfo]),
        "pinned": attr.label(doc = "Left out for `jax` itself, which needs no Bazel."),
        "trees": attr.label(mandatory = True),
        "unbuilt": attr.string_list(doc = "Those of `wheels` that are not needed."),
        "wheel": attr.string(mandatory = True, doc = "The label that messages name."),
        "wheels": attr.string_list(mandatory = True),
        "_build_flags": attr.label(default = Label("//config:build_flags")),
        "_compile_cache_layer": attr.label(default = Label("@rocm_toolchains//:compile_cache")),
    },
)

def _jax_develop_impl(ctx):
    run_in_worker(
        ctx,
        flags = step_flags("building.jax.build.build_jax", ctx.file.request.path, ctx.file._host.path, [ctx.outputs.outs[0].path]),
        inputs = depset([ctx.file.request, ctx.file._host], transitive = [ctx.attr.request[OutputGroupInfo].inputs]),
        outputs = ctx.outputs.outs,
        code = ctx.attr._code,
        mnemonic = "RocmDevelopJax",
        progress_message = "Compiling (watch with `run //:progress`) %{label}",
    )

jax_develop = rule(
    doc = "Carries out a request in a worker. Bazel ends every process that a genrule leaves, and so would end JAX's server.",
    implementation = _jax_develop_impl,
    attrs = DRIVER_ATTRS | _HOST | {
        "outs": attr.output_list(mandatory = True),
        "request": attr.label(mandatory = True, allow_single_file = True),
        "_code": attr.label(default = Label("//drivers:building.jax.build")),
    },
)

def _jax_lock_impl(ctx):
    rootfs, rootfs_files = describe_rootfs(ctx, [], lambda file: file.short_path)
    pip = [file for file in ctx.files._pip if file.short_path.endswith("/dist-packages/pip/__init__.py")][0]
    request = _write(ctx, {
        "checkouts": {name: file.short_path for name, file in ctx.attr._checkouts[_TreesInfo].checkouts.items()},
        # What is downloaded does not depend on the GPUs, but the analysis needs one.
        "gfx": ["gfx942"],
        "label": "//{}:{}".format(ctx.label.package, ctx.label.name),
        "pip": pip.short_path.removesuffix("/pip/__init__.py"),
        "pythons": [python[RocmPythonInfo].version for python in [ctx.attr._default_python, ctx.attr.python_version]],
        "rattler": ctx.file._rattler.short_path,
        "rootfs": rootfs,
        "stack": ctx.attr._stack[RocmStackInfo].name,
    })
    return run_script(
        ctx,
        module = STEP_PROGRAM,
        arguments = step_flags("cli.lock_jax.lock_jax", request.short_path, ctx.file._host.short_path) + ["--"],
        code = ctx.attr._code,
        files = [rootfs_files, depset([request, ctx.file._host, pip, ctx.file._rattler] + ctx.files._checkouts)],
    )

jax_lock = rule(
    doc = "For `bazel run`: writes JAX's lock.",
    implementation = _jax_lock_impl,
    executable = True,
    toolchains = [TOOLCHAIN_TYPE],
    attrs = DRIVER_ATTRS | ROOTFS_ATTRS | _PYTHON | _STACK | _HOST | {
        "checked": attr.string_list(doc = "See settings_checked."),
        "_checkouts": attr.label(default = Label("@rocm_jax//:checkouts")),
        "_code": attr.label(default = Label("//drivers:cli.lock_jax")),
        "_default_python": attr.label(default = Label("@rocm_toolchains//:default_python")),
        "_pip": attr.label(default = Label("@rocm_pip//:files")),
        "_rattler": attr.label(default = Label("@rocm_rattler//:BUILD.bazel"), allow_single_file = True),
    },
)

def _jax_stop_impl(ctx):
    return run_script(ctx, module = "cli.stop_jax", arguments = [ctx.file._host.short_path], code = ctx.attr._code, files = [depset([ctx.file._host])])

jax_stop = rule(
    doc = "For `bazel run`: ends what the development mode keeps.",
    implementation = _jax_stop_impl,
    executable = True,
    attrs = DRIVER_ATTRS | _HOST | {"_code": attr.label(default = Label("//drivers:cli.stop_jax"))},
)
