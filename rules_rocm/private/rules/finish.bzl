"""The last steps: finish and audit a wheel, check that it imports, and gather wheels in sets."""

load("@bazel_skylib//rules:common_settings.bzl", "BuildSettingInfo")
load("//rules_rocm/private:providers.bzl", "GpuTargetsInfo", "RocmAttentionInfo", "RocmLayerInfo", "RocmManylinuxInfo", "RocmPreparedInfo", "RocmPythonInfo", "RocmSourceInfo", "RocmStackInfo", "RocmStampInfo", "RocmWheelInfo")
load("//rules_rocm/private:windows.bzl", "is_windows")
load(":driver.bzl", "DRIVER_ATTRS", "HOST_ANCHOR", "run_driver")
load(":requests.bzl", "PYTHON_ATTRS", "ROOTFS_ATTRS", "describe_rootfs", "layers_of", "wheels_of")
load(":toolchain.bzl", "TOOLCHAIN_TYPE")
load(":transitions.bzl", "SHARING_ATTRS", "across_named_axes")

# As `imports`, it stands for the wheel's own packages.
DEFAULT_IMPORTS = ["*"]

_WHEELS = {"allow_files": [".whl"], "providers": [[RocmWheelInfo], []]}

_COMMON_ATTRS = DRIVER_ATTRS | ROOTFS_ATTRS | PYTHON_ATTRS | {
    "checked": attr.string_list(doc = "See settings_checked."),
    "import_deps": attr.label_list(doc = "Further wheels that the import check may install, here and for dependants.", **_WHEELS),
    "wheel": attr.string(mandatory = True, doc = "The label that messages name."),
    "_check_code": attr.label(default = Label("//drivers:import_check")),
    "_develop": attr.label(default = Label("//config:develop")),
    "_host": attr.label(default = HOST_ANCHOR, allow_single_file = True),
    "_import_check": attr.label(default = Label("//config:import_check")),
    # The drivers' Python again, with auditwheel and patchelf.
    "_runtime": attr.label(default = Label("//rules_rocm/private/windows:repair_files")),
    "_start": attr.label(default = Label("//rules_rocm/private/windows:repair_start_program"), allow_single_file = True),
}

def _inherited(dependencies, field):
    """Returns the depsets in a field of RocmWheelInfo. A plain .whl file stands for itself."""
    return [getattr(dep[RocmWheelInfo], field) if RocmWheelInfo in dep else dep.files for dep in dependencies]

def _stamped_of(dependencies):
    return [summary for dep in dependencies if RocmWheelInfo in dep for summary in dep[RocmWheelInfo].stamped]

def _offered(ctx, dependencies):
    inherited = [dep[RocmWheelInfo].for_imports for dep in ctx.attr.import_deps + dependencies if RocmWheelInfo in dep]
    return depset(transitive = _inherited(ctx.attr.import_deps, "finished") + inherited)

def _paths(files):
    return [file.path for file in files]

def _is_developing(ctx):
    return ctx.attr._develop[BuildSettingInfo].value

def _kept_local(ctx):
    return {"no-cache": "1", "no-remote": "1"} if _is_developing(ctx) else {}

def _checks_imports(ctx):
    return ctx.attr._import_check[BuildSettingInfo].value and not _is_developing(ctx)

def _check_imports(ctx, dependencies, wheels, offered, *, modules, script = None, foreign_plugins = [], passed = None, audit = []):
    """Returns the check's report. The folder `passed` gets the wheels once they have passed.

    `audit` is empty, or holds the request for an audit to run beside the check and the file for its report.
    """
    rootfs, rootfs_files = describe_rootfs(ctx, dependencies, lambda file: file.path)
    report = ctx.actions.declare_file(ctx.label.name + ".imports.txt")
    run_driver(
        ctx,
        step = "imports",
        function = "release.importing.step.check_and_report",
        code = ctx.attr._check_code,
        request = {
            "audit": audit[0].path if audit else None,
            "audit_report": audit[1].path if audit else None,
            "foreign_plugins": foreign_plugins,
            "label": ctx.attr.wheel,
            "modules": modules,
            "offered": _paths(offered.to_list()),
            "passed": passed.path if passed else None,
            "python": ctx.attr.python[RocmPythonInfo].version,
            "rootfs": rootfs,
            "script": script.path if script else None,
            "wheels": [file.path for file in wheels if file.is_directory or file.extension != "name"],
        },
        inputs = depset(wheels + audit[:1] + ([script] if script else []), transitive = [offered, rootfs_files]),
        outputs = [report],
        named_outputs = ([passed] if passed else []) + audit[1:],
        host = ctx.file._host,
        mnemonic = "RocmCheckImports",
        progress_message = ("Auditing and importing" if audit else "Importing") + " %{label} in a clean environment",
    )
    return report

def _manifest(ctx, info):
    """Returns the checkout's manifest for the provenance, or None if a commit identifies the source.

    It is also None in the development mode, where it would make each edit finish every wheel again.
    """
    return None if _is_developing(ctx) or (info.commit and not info.dirty) else info.manifest

def _source(info, manifest):
    return {
        "commit": info.commit,
        "description": info.origin,
        "dirty": info.dirty,
        "manifest": manifest.path if manifest else None,
        "name": info.project,
        "version": info.release or info.version,
    }

def _repair_ahead(ctx, request, inputs):
    """Repairs and compresses a wheel with placeholders in its own action, so a Python edit repeats neither."""
    outputs = [ctx.actions.declare_file(ctx.label.name + ".repaired" + suffix) for suffix in [".zip", ".name", ".json"]]
    run_driver(
        ctx,
        step = "repair",
        function = "release.finishing.finish.repair_wheel",
        request = request,
        inputs = inputs,
        outputs = [outputs[0]],
        named_outputs = outputs[1:],
        host = ctx.file._host,
        execution_requirements = _kept_local(ctx),
        mnemonic = "RocmRepairWheel",
        progress_message = "Repairing %{label}",
    )
    return outputs

def _restored(ctx, built, originals):
    """Returns the built wheel with its real Python files, and its name file. This runs only for dependants."""
    outputs = [ctx.actions.declare_file(ctx.label.name + ".filled" + suffix) for suffix in [".zip", ".name"]]
    run_driver(
        ctx,
        step = "fill",
        function = "building.placeholders.restoring.restore_python_files",
        code = ctx.attr._restore_code,
        request = {"originals": originals.path, "wheel": built[0].path},
        inputs = built + [originals],
        outputs = [outputs[0]],
        named_outputs = outputs[1:],
        execution_requirements = _kept_local(ctx),
        mnemonic = "RocmRestorePythonFiles",
        progress_message = "Adding the Python files of %{label}",
    )
    return outputs

def _finished_wheel_impl(ctx):
    targets = ctx.attr.gpu_targets[GpuTargetsInfo].targets if ctx.attr.gpu_targets else []
    attention = ctx.attr.attention[RocmAttentionInfo] if ctx.attr.attention else RocmAttentionInfo(features = [], processors = [])
    stamp = ctx.attr.stamp[RocmStampInfo] if ctx.attr.stamp else None
    sources = [source[RocmSourceInfo] for source in ctx.attr.sources]
    manifests = [_manifest(ctx, source) for source in sources]
    built, build_record = ctx.files.built[:2], ctx.files.built[2:]
    summaries = depset(transitive = _inherited(ctx.attr.deps, "summaries"))
    rootfs, rootfs_files = describe_rootfs(ctx, ctx.attr.deps, lambda file: file.path)
    prepared = ctx.attr.prepared[RocmPreparedInfo] if ctx.attr.prepared else RocmPreparedInfo(files = depset(), originals = None, request = None)
    repair = {
        "compress": not _is_developing(ctx),
        "dependencies": _paths(summaries.to_list()),
        "external_libraries": ctx.attr.external_libraries,
        "label": ctx.attr.wheel,
        "manylinux": None if is_windows(ctx) else ctx.attr._manylinux[RocmManylinuxInfo].glibc_minor,
        "rootfs": rootfs,
        "wheel": built[0].path,
    }
    repair_inputs = depset(built, transitive = [summaries, rootfs_files])
    repaired = _repair_ahead(ctx, repair, repair_inputs) if prepared.originals else []

    folder = ctx.actions.declare_directory(ctx.label.name)

    # Until it passes the import check, the wheel is not named .whl, so no search of the outputs finds it.
    unchecked = [ctx.actions.declare_file(ctx.label.name + ".unchecked" + suffix) for suffix in [".zip", ".name"]] if _checks_imports(ctx) else []
    report = ctx.actions.declare_file(ctx.label.name + ".audit.txt")
    summary = ctx.actions.declare_file(ctx.label.name + ".summary.json")
    audit = [ctx.actions.declare_file(ctx.label.name + ".audit.json"), report] if unchecked else []

    # The action that writes the folder also audits the wheel, so a wheel that fails is never there to install.
    run_driver(
        ctx,
        function = "release.finishing.finish.finish_and_report",
        request = repair | {
            "awaits_import_check": bool(unchecked),
            "build_record": build_record[0].path if build_record else None,
            "develop": _is_developing(ctx),
            "features": attention.features,
            "gfx": targets,
            "gpu_libraries": ctx.attr.gpu_libraries if ctx.attr.declares_gpu_libraries else None,
            "originals": prepared.originals.path if prepared.originals else None,
            "image_processors": attention.processors,
            "notes": [source.description for source in sources],
            "partial_gpu_libraries": ctx.attr.partial_gpu_libraries,
            "patches": _paths(ctx.files.patches),
            "prepared": prepared.request.path if prepared.request else None,
            "python": ctx.attr.python[RocmPythonInfo].version,
            "repaired": repaired[0].path if repaired else None,
            "requires": ctx.attr.requires,
            "siblings": _paths(_stamped_of(ctx.attr.deps)),
            "sources": [_source(source, manifest) for source, manifest in zip(sources, manifests)],
            "stack": ctx.attr._stack[RocmStackInfo].name,
            "stamp": stamp,
        },
        inputs = depset(build_record + repaired + ctx.files.patches + [file for file in manifests + [prepared.originals] if file], transitive = [repair_inputs, prepared.files]),
        outputs = [unchecked[0], audit[0], summary] if unchecked else [folder, report, summary],
        named_outputs = unchecked[1:],
        host = ctx.file._host,
        in_worker = _is_developing(ctx),
        mnemonic = "RocmFinishWheel",
        progress_message = ("Finishing" if unchecked else "Finishing and auditing") + " %{label} for " + (", ".join(targets) or "no GPU"),
    )

    finished = depset(transitive = _inherited(ctx.attr.deps, "finished"))
    for_imports = _offered(ctx, ctx.attr.deps)
    modules = None if ctx.attr.imports == DEFAULT_IMPORTS else ctx.attr.imports
    checks = []
    if _checks_imports(ctx):
        offered = depset(transitive = [finished, for_imports])
        checks = [_check_imports(ctx, ctx.attr.deps, unchecked, offered, modules = modules, foreign_plugins = ctx.attr.foreign_plugins, passed = folder, audit = audit)]
    return [
        DefaultInfo(files = depset([folder])),
        # As validation outputs, these checks fail a dependant's build without making its compiles wait for them.
        OutputGroupInfo(_validation = depset([report] + checks)),
        RocmWheelInfo(
            finished = depset([folder], transitive = [finished]),
            for_imports = for_imports,
            layers = layers_of(ctx.attr.layers, ctx.attr.deps),
            stamped = [summary] if stamp else [],
            summaries = depset([summary], transitive = [summaries]),
            wheels = depset(_restored(ctx, built, prepared.originals) if prepared.originals else built, transitive = [wheels_of(ctx.attr.deps)]),
        ),
    ]

finished_wheel = rule(
    doc = "A folder that holds one portable, audited wheel under its real name.",
    implementation = _finished_wheel_impl,
    cfg = across_named_axes,
    toolchains = [TOOLCHAIN_TYPE],
    attrs = _COMMON_ATTRS | SHARING_ATTRS | {
        "attention": attr.label(providers = [RocmAttentionInfo]),
        "built": attr.label(mandatory = True, doc = "The build's outputs, as BUILT_WHEEL lists them. The last may be left out."),
        "declares_gpu_libraries": attr.bool(default = True, doc = "If not, the audit finds the libraries with GPU code by itself."),
        "deps": attr.label_list(**_WHEELS),
        "external_libraries": attr.string_list(doc = "See rocm_wheel."),
        "foreign_plugins": attr.string_list(doc = "See rocm_wheel."),
        "gpu_libraries": attr.string_list(),
        "gpu_targets": attr.label(providers = [GpuTargetsInfo]),
        "imports": attr.string_list(default = DEFAULT_IMPORTS, doc = "See rocm_wheel."),
        "layers": attr.label_list(providers = [RocmLayerInfo]),
        "partial_gpu_libraries": attr.string_list(doc = "Members in which upstream builds some kernels for some targets only."),
        "patches": attr.label_list(allow_files = True, doc = "For the provenance: those that `prepared` does not name."),
        "prepared": attr.label(providers = [RocmPreparedInfo], doc = "The prepare_request of the first source."),
        "requires": attr.string_list(doc = "See rocm_wheel."),
        "sources": attr.label_list(providers = [RocmSourceInfo]),
        "stamp": attr.label(providers = [RocmStampInfo], doc = "Without it, the wheel keeps the version that it was built with."),
        "_code": attr.label(default = Label("//drivers:release.finishing.finish")),
        "_restore_code": attr.label(default = Label("//drivers:building.placeholders.restoring")),
        "_manylinux": attr.label(default = Label("//rules_rocm/private:manylinux")),
        "_stack": attr.label(default = Label("@rocm_toolchains//:info")),
    },
)

def _wheel_set_impl(ctx):
    finished = depset(transitive = _inherited(ctx.attr.wheels, "finished"))
    for_imports = _offered(ctx, ctx.attr.wheels)
    checks = []
    if ctx.file.import_script and _checks_imports(ctx):
        offered = depset(transitive = [finished, for_imports])
        checks = [_check_imports(ctx, ctx.attr.wheels, ctx.files.wheels, offered, modules = [], script = ctx.file.import_script)]
    folder = ctx.actions.declare_directory(ctx.label.name)
    run_driver(
        ctx,
        function = "release.finishing.gather.gather_wheels",
        request = {"label": ctx.attr.wheel, "sets": [{"folders": _paths(ctx.files.wheels), "python": ctx.attr.python[RocmPythonInfo].version}]},
        # The import check is an input, so a set that fails it is never gathered.
        inputs = ctx.files.wheels + checks,
        outputs = [folder],
        execution_requirements = _kept_local(ctx),
        mnemonic = "RocmGatherWheels",
        progress_message = "Gathering the wheels of %{label}",
    )
    return [
        DefaultInfo(files = depset([folder])),
        OutputGroupInfo(_validation = depset(checks)),
        RocmWheelInfo(
            finished = finished,
            for_imports = for_imports,
            layers = layers_of([], ctx.attr.wheels),
            stamped = _stamped_of(ctx.attr.wheels),
            summaries = depset(transitive = _inherited(ctx.attr.wheels, "summaries")),
            wheels = wheels_of(ctx.attr.wheels),
        ),
    ]

wheel_set = rule(
    doc = "One folder of wheels that satisfy their pins on each other.",
    implementation = _wheel_set_impl,
    toolchains = [TOOLCHAIN_TYPE],
    attrs = _COMMON_ATTRS | {
        "import_script": attr.label(allow_single_file = [".py"], doc = "Run in the clean environment, with the whole set installed."),
        "outlook": attr.label(doc = "A target whose analysis prints what will be built."),
        "wheels": attr.label_list(**_WHEELS),
        "_code": attr.label(default = Label("//drivers:release.finishing.gather")),
    },
)
