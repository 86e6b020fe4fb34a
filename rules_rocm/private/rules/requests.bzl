"""Rules that write the JSON requests for the prepare and build steps, which rocm_wheels/base/requests.py reads."""

load("@bazel_skylib//lib:paths.bzl", "paths")
load("@bazel_skylib//rules:common_settings.bzl", "BuildSettingInfo")
load("//rules_rocm/private:needs.bzl", "needs_error", "versions_of_wheels")
load("//rules_rocm/private:providers.bzl", "GpuTargetsInfo", "RocmBuildFlagsInfo", "RocmEnvironmentInfo", "RocmLayerInfo", "RocmPreparedInfo", "RocmPythonInfo", "RocmRequestInfo", "RocmSourceInfo", "RocmStackInfo", "RocmWheelInfo")
load("//rules_rocm/private:windows.bzl", "is_windows")
load(":driver.bzl", "DRIVER_ATTRS", "HOST_ANCHOR", "ON_THIS_MACHINE", "run_driver")
load(":toolchain.bzl", "TOOLCHAIN_TYPE")

_PROJECT_FILES = ("pyproject.toml", "setup.py")
_LIST_SYNTAXES = {"$(GFX_COMMAS)": ",", "$(GFX_SEMICOLONS)": ";", "$(GFX_SPACES)": " "}

ROOTFS_ATTRS = {
    "layers": attr.label_list(providers = [RocmLayerInfo]),
    "_isolation": attr.label(default = Label("//config:isolation")),
}

PYTHON_ATTRS = {"python": attr.label(default = Label("@rocm_toolchains//:python"))}

def layers_of(layers, dependencies):
    """Returns the RocmLayerInfo of `layers`, and of those that built wheels among `dependencies` need."""
    inherited = [layer for dep in dependencies if RocmWheelInfo in dep for layer in dep[RocmWheelInfo].layers]
    return {layer: None for layer in inherited + [layer[RocmLayerInfo] for layer in layers]}.keys()

def wheels_of(dependencies):
    """Returns a depset of the wheels that built or prebuilt `dependencies` stand for."""
    return depset(transitive = [dep[RocmWheelInfo].wheels if RocmWheelInfo in dep else dep.files for dep in dependencies])

def describe_rootfs(ctx, dependencies, path_of, tools = []):
    """Describes the build environment that a step runs in.

    Args:
      ctx: of a rule with ROOTFS_ATTRS and the ROCm toolchain. Without PYTHON_ATTRS, it gets the base's Python.
      dependencies: the wheels that will be installed there.
      path_of: gives the path at which the driver will find a File.
      tools: targets of layers that this step alone needs.

    Returns:
      The request's `rootfs`, and a depset of the files that it names.
    """
    toolchain = ctx.toolchains[TOOLCHAIN_TYPE].rocm
    layers = [toolchain.base] + layers_of(ctx.attr.layers + tools, dependencies)
    sdk = toolchain.sdk
    if hasattr(ctx.attr, "python"):
        python = ctx.attr.python[RocmPythonInfo]
        layers.append(python.layer)
        sdk = sdk | {"python": python.program}
    manifests = depset(transitive = [layer.manifests for layer in layers], order = "postorder")
    rootfs = {
        "isolation": ctx.attr._isolation[BuildSettingInfo].value,
        "layers": [path_of(file) for file in manifests.to_list()],
        "sdk": sdk,
    }
    return rootfs, depset(transitive = [manifests] + [layer.archives for layer in layers])

def _write_request(ctx, dependencies, fields, inputs, tools = []):
    rootfs, rootfs_files = describe_rootfs(ctx, dependencies, lambda file: file.path, tools)
    request = ctx.actions.declare_file(ctx.label.name + ".json")
    fields = {"label": ctx.attr.wheel, "recipe": ctx.attr.recipe, "rootfs": rootfs} | fields
    ctx.actions.write(request, json.encode_indent(fields))
    return [
        DefaultInfo(files = depset([request])),
        OutputGroupInfo(inputs = depset(transitive = [rootfs_files, inputs])),
        RocmRequestInfo(fields = fields, rootfs_files = rootfs_files),
    ]

def _source_tree(ctx):
    """Returns {path in the tree: File}. The top is the shallowest folder with a project file."""
    tree = {}
    if ctx.files.srcs:
        tops = [paths.dirname(file.short_path) for file in ctx.files.srcs if file.basename in _PROJECT_FILES]
        if not tops:
            fail("{}: `srcs` holds no pyproject.toml or setup.py. Add the project's own.".format(ctx.attr.wheel))
        top = min(tops, key = len)
        for file in ctx.files.srcs:
            inside = file.short_path.removeprefix(top + "/") if top else file.short_path
            if inside.startswith("../") or (top and inside == file.short_path):
                fail("{}: {} in `srcs` lies outside the project's folder, {}. Give it a place with `extra_files`.".format(ctx.attr.wheel, file.short_path, top or "."))
            tree[inside] = file
    for target, path in ctx.attr.extra_files.items():
        files = target.files.to_list()
        if len(files) != 1:
            fail("{}: {} in `extra_files` has {} files. Name a single file.".format(ctx.attr.wheel, target.label, len(files)))
        if paths.is_absolute(path) or ".." in path.split("/") or paths.normalize(path) == ".":
            fail("{}: \"{}\" in `extra_files` is not a place in the project. Give a relative path with no \"..\".".format(ctx.attr.wheel, path))
        tree[paths.normalize(path)] = files[0]
    return tree

def _named_files(tree):
    return {path: file.path for path, file in tree.items()}

def _copy_only_files(ctx, tree):
    """Returns the part of the tree that `copy_only` names."""
    srcs = {file: None for file in ctx.files.srcs}
    for file in ctx.files.copy_only:
        if file.extension != "py" or file not in srcs:
            fail("{}: {} in `copy_only` is not a .py file of `srcs`. Take it out, or add it to `srcs`.".format(ctx.attr.wheel, file.short_path))
    named = {file: None for file in ctx.files.copy_only}
    return {path: file for path, file in tree.items() if file in named and path.endswith(".py")}

def _substitute_placeholders(ctx, request, inputs, *, reads_checkout):
    """Returns the zip file of the copy-only Python files, and the manifest that has placeholders for them."""
    originals, rest = [ctx.actions.declare_file(ctx.label.name + suffix) for suffix in [".originals.zip", ".manifest.json"]]
    run_driver(
        ctx,
        step = "substitute",
        function = "building.placeholders.substituting.substitute_placeholders",
        request = request,
        inputs = inputs,
        outputs = [originals, rest],
        host = ctx.file._host,
        # For a checkout, running this is quicker than a cache hit, and a cache would gain a copy with each edit.
        execution_requirements = ON_THIS_MACHINE | {"no-cache": "1"} if reads_checkout else {},
        mnemonic = "RocmSubstitutePlaceholders",
        progress_message = "Setting aside the Python files of " + ctx.attr.wheel,
    )
    return originals, rest

def _prepare_request_impl(ctx):
    tree = _source_tree(ctx)
    fields = {
        "archives": [file.path for file in ctx.files.archives],
        "files": _named_files(tree),
        "patches": [file.path for file in ctx.files.patches],
        "series": ctx.attr.series,
        "skip_series_patches": ctx.attr.skip_series_patches,
    }
    checkout = {}
    for source in ctx.attr.archives:
        if RocmSourceInfo in source:
            checkout = {"anchor": source[RocmSourceInfo].anchor, "manifest": source[RocmSourceInfo].manifest}
    rootfs, _ = describe_rootfs(ctx, [], lambda file: file.path)
    whole = {"label": ctx.attr.wheel, "recipe": ctx.attr.recipe, "rootfs": rootfs} | fields | _named_files(checkout)
    whole_file = ctx.actions.declare_file(ctx.label.name + ".whole.json")
    ctx.actions.write(whole_file, json.encode_indent(whole))
    whole_files = depset([whole_file] + tree.values() + ctx.files.archives + ctx.files.patches)

    copy_only = _copy_only_files(ctx, tree)
    substitution = {"files": _named_files(copy_only), "patterns": ctx.attr.copy_only_patterns if checkout else [], "prepare": whole}

    # Placeholders are for Linux only, since only there can we see which files a build opens.
    uses_placeholders = ctx.attr._placeholders[BuildSettingInfo].value and not is_windows(ctx)
    originals, listed = None, checkout
    if uses_placeholders and (copy_only or substitution["patterns"]):
        originals, rest = _substitute_placeholders(ctx, substitution, copy_only.values() + checkout.values() + ctx.files.patches, reads_checkout = bool(checkout))
        listed = checkout | {"manifest": rest}
        tree = {path: file for path, file in tree.items() if path not in copy_only}
    fields |= {"files": _named_files(tree)} | _named_files(listed)
    inputs = depset(tree.values() + listed.values() + ctx.files.archives + ctx.files.patches)
    return _write_request(ctx, [], fields, inputs) + [RocmPreparedInfo(declared = substitution, files = whole_files, originals = originals, request = whole_file)]

_REQUEST_ATTRS = ROOTFS_ATTRS | {
    "recipe": attr.string(mandatory = True, doc = "A module of rocm_wheels.recipes."),
    "wheel": attr.string(mandatory = True, doc = "The label that messages name."),
}

prepare_request = rule(
    doc = "Asks for a patched source tree. It does not see the GPU list.",
    implementation = _prepare_request_impl,
    toolchains = [TOOLCHAIN_TYPE],
    attrs = _REQUEST_ATTRS | DRIVER_ATTRS | {
        "archives": attr.label_list(allow_files = True, doc = "For a checkout, its source_info stand in their place."),
        "copy_only": attr.label_list(allow_files = True, doc = "See rocm_wheel."),
        "copy_only_patterns": attr.string_list(doc = "The same for a checkout. A * matches slashes too, and ! starts an exception."),
        "extra_files": attr.label_keyed_string_dict(allow_files = True),
        "patches": attr.label_list(allow_files = True),
        "series": attr.string(),
        "skip_series_patches": attr.string_list(),
        "srcs": attr.label_list(allow_files = True),
        "_code": attr.label(default = Label("//drivers:building.placeholders.substituting")),
        "_host": attr.label(default = HOST_ANCHOR, allow_single_file = True),
        "_placeholders": attr.label(default = Label("//config:placeholders")),
    },
)

def _with_gpu_list(values, targets):
    result = {}
    for name, value in values.items():
        for placeholder, separator in _LIST_SYNTAXES.items():
            value = value.replace(placeholder, separator.join(targets))
        result[name] = value
    return result

def _project(wheel):
    return wheel.basename.partition("-")[0].lower().replace(".", "_") if wheel.extension == "whl" else None

def _replacing(wheels, replacements):
    """Returns a depset of the wheels, with `replacements` in place of any of the same projects."""
    if not replacements:
        return wheels
    replaced = [_project(wheel) for wheel in replacements]
    return depset([wheel for wheel in wheels.to_list() if _project(wheel) not in replaced] + replacements)

def _check_needs(ctx, wheels):
    """Runs in the analysis, so a set is refused before its first compile, whichever of its trees is at fault."""
    source = ctx.attr.needs_of[RocmSourceInfo]
    versions = versions_of_wheels([file.basename for file in wheels.to_list()])
    versions["Python"] = ctx.attr.python[RocmPythonInfo].version
    gcc = ctx.toolchains[TOOLCHAIN_TYPE].rocm.sdk.get("gcc")
    versions |= {"GCC": gcc["cc"].rpartition("-")[2]} if gcc else {"Clang": str(ctx.attr._stack[RocmStackInfo].llvm_version)}
    if ctx.attr.torch_source:
        versions.setdefault("torch", ctx.attr.torch_source[RocmSourceInfo].version)
    error = needs_error(source.project, source.needs, versions, follows_torch = bool(ctx.attr.torch_source))
    if error:
        fail("{}: {}".format(ctx.attr.wheel, error))

def _build_request_impl(ctx):
    targets = ctx.attr.gpu_targets[GpuTargetsInfo].targets if ctx.attr.gpu_targets else ctx.attr.fixed_gpu_targets
    user_env = ctx.attr.env_flag[RocmEnvironmentInfo].variables if ctx.attr.env_flag else {}
    archives = {role: file for role, target in ctx.attr.archives.items() for file in target.files.to_list()}
    info = {option: getattr(ctx.attr.info[RocmSourceInfo], field) for option, field in ctx.attr.options_from_source.items()}
    dependencies = ctx.attr.deps + ctx.attr.build_deps + ctx.attr.unfinished_deps
    wheels = _replacing(wheels_of(dependencies), ctx.files.own_build_deps)
    if ctx.attr.needs_of:
        _check_needs(ctx, wheels)
    fields = ctx.attr._build_flags[RocmBuildFlagsInfo].values | {
        "archives": {role: file.path for role, file in archives.items()},
        "config_settings": _with_gpu_list(ctx.attr.config_settings, targets),
        "env": _with_gpu_list(ctx.attr.env | user_env, targets),
        "gfx": targets,
        "options": ctx.attr.options | info,
        "source": ctx.file.source.path,
        "wheels": [file.path for file in wheels.to_list() if file.extension in ("whl", "zip")],
    }
    inputs = depset([ctx.file.source] + archives.values(), transitive = [wheels])
    return _write_request(ctx, dependencies, fields, inputs, [ctx.attr._compile_cache_layer])

build_request = rule(
    doc = "Asks for a wheel, or an install prefix, of a prepared source tree.",
    implementation = _build_request_impl,
    toolchains = [TOOLCHAIN_TYPE],
    attrs = _REQUEST_ATTRS | PYTHON_ATTRS | {
        "archives": attr.string_keyed_label_dict(allow_files = True, doc = "By role. A target with no file is left out."),
        "unfinished_deps": attr.label_list(doc = "Other build steps, whose wheels serve only this one."),
        "env_flag": attr.label(providers = [RocmEnvironmentInfo]),
        "info": attr.label(providers = [RocmSourceInfo]),
        "fixed_gpu_targets": attr.string_list(doc = "The list, where `gpu_targets` is not set."),
        "needs_of": attr.label(providers = [RocmSourceInfo], doc = "The source whose stated needs this build must meet."),
        "torch_source": attr.label(providers = [RocmSourceInfo], doc = "For a project that is built against torch, that torch."),
        "_stack": attr.label(default = Label("@rocm_toolchains//:info")),
        "options": attr.string_dict(),
        "own_build_deps": attr.label_list(allow_files = True, doc = "Wheels that replace those of the same projects among the others."),
        "options_from_source": attr.string_dict(doc = "Further options, each with its field of RocmSourceInfo."),
        "_compile_cache_layer": attr.label(default = Label("@rocm_toolchains//:compile_cache")),
        "build_deps": attr.label_list(allow_files = [".whl"], providers = [[RocmWheelInfo], []]),
        "config_settings": attr.string_dict(),
        "deps": attr.label_list(allow_files = [".whl"], providers = [[RocmWheelInfo], []]),
        "env": attr.string_dict(),
        "gpu_targets": attr.label(providers = [GpuTargetsInfo]),
        "source": attr.label(mandatory = True, allow_single_file = True),
        "_build_flags": attr.label(default = Label("//config:build_flags")),
    },
)
