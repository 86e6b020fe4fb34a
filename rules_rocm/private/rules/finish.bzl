"""The last steps: audit a wheel, stamp it and give it its real name, and gather wheels in sets."""

load("//rules_rocm/private:providers.bzl", "GpuTargetsInfo", "RocmAttentionInfo", "RocmLayerInfo", "RocmSourceInfo", "RocmStampInfo", "RocmWheelInfo")
load(":driver.bzl", "DRIVER_ATTRS", "run_driver")
load(":requests.bzl", "layers_of", "wheels_of")

def _finished_of(dependencies):
    return depset(transitive = [dep[RocmWheelInfo].finished if RocmWheelInfo in dep else dep.files for dep in dependencies])

def _stamped_of(dependencies):
    return [folder for dep in dependencies if RocmWheelInfo in dep for folder in dep[RocmWheelInfo].stamped]

def _finished_wheel_impl(ctx):
    targets = ctx.attr.gpu_targets[GpuTargetsInfo].targets if ctx.attr.gpu_targets else []
    attention = ctx.attr.attention[RocmAttentionInfo] if ctx.attr.attention else RocmAttentionInfo(lines = [], processors = [])
    folder = ctx.actions.declare_directory(ctx.label.name)
    report = ctx.actions.declare_file(ctx.label.name + ".audit.txt")
    request = {
        "gfx": targets,
        "gpu_libraries": ctx.attr.gpu_libraries,
        "image_processors": attention.processors,
        "label": ctx.attr.wheel,
        "notes": ([ctx.attr.facts[RocmSourceInfo].description] if ctx.attr.facts else []) + attention.lines,
        "partial_gpu_libraries": ctx.attr.partial_gpu_libraries,
        "wheel": ctx.files.built[0].path,
    }
    siblings = _stamped_of(ctx.attr.deps)
    if ctx.attr.stamp:
        stamp = ctx.attr.stamp[RocmStampInfo]
        request["stamp"] = {"build_number": stamp.build_number, "local": stamp.local, "siblings": [sibling.path for sibling in siblings]}
    else:
        request["dependencies"] = [sibling.path for sibling in siblings]

    # One action both audits and names the wheel, so a wheel that fails is never there to install.
    run_driver(
        ctx,
        module = "drivers.finish_wheel",
        request = request,
        inputs = ctx.files.built + siblings,
        outputs = {"output": folder, "report": report},
        mnemonic = "RocmFinishWheel",
        progress_message = "Auditing %{label} for " + (", ".join(targets) or "no GPU"),
    )
    return [
        DefaultInfo(files = depset([folder])),
        # Dependants build against the unaudited wheel and need not wait, but cannot pass without the audit.
        OutputGroupInfo(_validation = depset([report])),
        RocmWheelInfo(
            finished = depset([folder], transitive = [_finished_of(ctx.attr.deps)]),
            layers = layers_of(ctx.attr.layers, ctx.attr.deps),
            stamped = [folder] if ctx.attr.stamp else [],
            wheels = depset(ctx.files.built[:2], transitive = [wheels_of(ctx.attr.deps)]),
        ),
    ]

finished_wheel = rule(
    doc = "A folder that holds one audited wheel under its real name.",
    implementation = _finished_wheel_impl,
    attrs = DRIVER_ATTRS | {
        "attention": attr.label(providers = [RocmAttentionInfo]),
        "built": attr.label(mandatory = True, doc = "The build's outputs: the wheel, then the file with its name."),
        "checked": attr.string_list(doc = "See settings_checked."),
        "deps": attr.label_list(allow_files = [".whl"], providers = [[RocmWheelInfo], []]),
        "facts": attr.label(providers = [RocmSourceInfo]),
        "gpu_libraries": attr.string_list(),
        "gpu_targets": attr.label(providers = [GpuTargetsInfo]),
        "layers": attr.label_list(providers = [RocmLayerInfo]),
        "partial_gpu_libraries": attr.string_list(doc = "Members in which upstream builds some kernels for some targets only."),
        "stamp": attr.label(providers = [RocmStampInfo], doc = "Without it, the wheel keeps the version that it was built with."),
        "wheel": attr.string(mandatory = True, doc = "The label that messages name."),
        "_code": attr.label(default = Label("//drivers:finish_wheel")),
    },
)

def _wheel_set_impl(ctx):
    folder = ctx.actions.declare_directory(ctx.label.name)
    run_driver(
        ctx,
        module = "drivers.gather_wheels",
        request = {"folders": [member.path for member in ctx.files.wheels], "label": ctx.attr.wheel},
        inputs = ctx.files.wheels,
        outputs = {"output": folder},
        mnemonic = "RocmGatherWheels",
        progress_message = "Gathering the wheels of %{label}",
    )
    return [
        DefaultInfo(files = depset([folder])),
        RocmWheelInfo(
            finished = _finished_of(ctx.attr.wheels),
            layers = layers_of([], ctx.attr.wheels),
            stamped = _stamped_of(ctx.attr.wheels),
            wheels = wheels_of(ctx.attr.wheels),
        ),
    ]

wheel_set = rule(
    doc = "One folder of wheels that satisfy their pins on each other.",
    implementation = _wheel_set_impl,
    attrs = DRIVER_ATTRS | {
        "wheel": attr.string(mandatory = True, doc = "The label that messages name."),
        "checked": attr.string_list(doc = "See settings_checked."),
        "wheels": attr.label_list(providers = [RocmWheelInfo]),
        "_code": attr.label(default = Label("//drivers:gather_wheels")),
    },
)
