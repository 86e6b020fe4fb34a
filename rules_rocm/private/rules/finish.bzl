"""The last step of a wheel: audit it, and give it its real name."""

load("//rules_rocm/private:providers.bzl", "GpuTargetsInfo", "RocmLayerInfo", "RocmWheelInfo")
load(":driver.bzl", "DRIVER_ATTRS", "driver_argv", "driver_files")
load(":requests.bzl", "layers_of", "wheels_of")

def _finished_wheel_impl(ctx):
    targets = ctx.attr.gpu_targets[GpuTargetsInfo].targets if ctx.attr.gpu_targets else []
    folder = ctx.actions.declare_directory(ctx.label.name)
    report = ctx.actions.declare_file(ctx.label.name + ".audit.txt")
    request = ctx.actions.declare_file(ctx.label.name + ".finish.json")
    ctx.actions.write(request, json.encode_indent({
        "gfx": targets,
        "gpu_libraries": ctx.attr.gpu_libraries,
        "label": ctx.attr.wheel,
        "wheel": ctx.files.built[0].path,
    }))
    argv = driver_argv(ctx.file._start.path, ctx.file._launch.path, "drivers.finish_wheel")

    # One action both audits and names the wheel, so a wheel that fails is never there to install.
    ctx.actions.run(
        executable = ctx.file._start,
        arguments = argv[1:] + ["--request=" + request.path, "--output=" + folder.path, "--report=" + report.path],
        inputs = depset([request] + ctx.files.built, transitive = [driver_files(ctx, ctx.attr._code)]),
        outputs = [folder, report],
        use_default_shell_env = True,
        mnemonic = "RocmFinishWheel",
        progress_message = "Auditing %{label} for " + (", ".join(targets) or "no GPU"),
    )
    return [
        DefaultInfo(files = depset([folder])),
        # Dependants build against the unaudited wheel and need not wait, but cannot pass without the audit.
        OutputGroupInfo(_validation = depset([report])),
        RocmWheelInfo(
            layers = layers_of(ctx.attr.layers, ctx.attr.deps),
            wheels = depset(ctx.files.built, transitive = [wheels_of(ctx.attr.deps)]),
        ),
    ]

finished_wheel = rule(
    doc = "A folder that holds one audited wheel under its real name.",
    implementation = _finished_wheel_impl,
    attrs = DRIVER_ATTRS | {
        "built": attr.label(mandatory = True, doc = "The build's outputs: the wheel, then the file with its name."),
        "deps": attr.label_list(allow_files = [".whl"], providers = [[RocmWheelInfo], []]),
        "gpu_libraries": attr.string_list(),
        "gpu_targets": attr.label(providers = [GpuTargetsInfo]),
        "layers": attr.label_list(providers = [RocmLayerInfo]),
        "wheel": attr.string(mandatory = True, doc = "The label that messages name."),
        "_code": attr.label(default = Label("//drivers:finish_wheel")),
    },
)
