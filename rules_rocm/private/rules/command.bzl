"""Targets for `bazel run`."""

load("@bazel_skylib//lib:shell.bzl", "shell")
load("//rules_rocm/private:providers.bzl", "GpuTargetsInfo", "RocmRunInfo", "RocmWheelInfo")
load("//rules_rocm/private:windows.bzl", "is_windows")
load(":driver.bzl", "DRIVER_ATTRS", "HOST_ANCHOR", "STEP_PROGRAM", "driver_argv", "driver_files", "step_flags", "windows_argv")
load(":requests.bzl", "PYTHON_ATTRS", "ROOTFS_ATTRS", "describe_rootfs", "layers_of")
load(":toolchain.bzl", "TOOLCHAIN_TYPE", "joined_layers")

# The script looks for its runfiles as Bazel specifies. As another target's data or tool, it uses that target's.
_SCRIPT = """\
#!/bin/sh
case $0 in /*) program=$0 ;; *) program=$PWD/$0 ;; esac
for runfiles in "$program.runfiles" "${{RUNFILES_DIR-}}" "${{program%.runfiles/*}}.runfiles" "$(readlink -f "$program").runfiles"; do
  [ ! -e "$runfiles/"{own_path} ] || break
done
# `bazel run` starts a program among its own runfiles, and passes on the user's folder.
[ -n "${{BUILD_WORKING_DIRECTORY-}}" ] && [ . -ef "$program.runfiles/"{workspace} ] || export BUILD_WORKING_DIRECTORY="$PWD"
bytecode=$(readlink -f "$program").pycache
cd "$runfiles/"{workspace} || exit
exec {command} "$@"
"""

def _batch_file(ctx, module, arguments, code):
    """Windows has no tree of runfiles, so the file finds the execution root from its own place."""
    if module != "cli.main":
        fail("{} cannot run on Windows. Run it on Linux.".format(ctx.label))
    script = ctx.actions.declare_file(ctx.label.name + ".bat")
    python, launch = ['"%~dp0{}"'.format(("../" * script.path.count("/") + file.path).replace("/", "\\")) for file in (ctx.file._start, ctx.file._launch)]
    ctx.actions.write(script, "@{} %*\r\n".format(" ".join(windows_argv(python, launch, module) + arguments)), is_executable = True)
    return [DefaultInfo(executable = script, runfiles = ctx.runfiles(transitive_files = driver_files(ctx, code)))]

def run_script(ctx, *, module, arguments, code, files, links = {}):
    """Writes the script that starts a module of rocm_wheels.

    Args:
      ctx: of an executable rule with DRIVER_ATTRS.
      module: the module's name.
      arguments: those that precede the user's.
      code: the target that lists the module's files.
      files: depsets of further runfiles.
      links: {path in the runfiles: File}.

    Returns:
      The rule's providers.
    """
    if is_windows(ctx):
        return _batch_file(ctx, module, arguments, code)
    argv = driver_argv(ctx.file._start.short_path, ctx.file._launch.short_path, module, bytecode = "") + arguments
    script = ctx.actions.declare_file(ctx.label.name)
    words = ['"pycache_prefix=$bytecode"' if word == "pycache_prefix=" else shell.quote(word) for word in argv]
    own_path = shell.quote("{}/{}".format(ctx.workspace_name, script.short_path))
    ctx.actions.write(script, _SCRIPT.format(own_path = own_path, workspace = shell.quote(ctx.workspace_name), command = " ".join(words)), is_executable = True)
    runfiles = ctx.runfiles(transitive_files = depset(transitive = [driver_files(ctx, code)] + files), root_symlinks = links)
    return [DefaultInfo(executable = script, runfiles = runfiles)]

def _rocm_command_impl(ctx):
    # The program follows this link to find the rest of pip.
    links = {"rocm_wheels_pip": file for file in getattr(ctx.files, "pip", []) if file.short_path.endswith("/dist-packages/pip/__init__.py")}
    return run_script(ctx, module = "cli.main", arguments = [ctx.label.name], code = ctx.attr._code, files = [], links = links)

rocm_command = rule(
    doc = "The subcommand of rocm-wheels that has this target's name.",
    implementation = _rocm_command_impl,
    executable = True,
    attrs = DRIVER_ATTRS | {
        "pip": attr.label(doc = "pip's files, for a command that runs it on a Python that lacks it."),
        "_code": attr.label(default = Label("//drivers:cli.main")),
    },
)

rocm_s3_command = rule(
    doc = "As rocm_command, on a Python that has boto3 too.",
    implementation = _rocm_command_impl,
    executable = True,
    attrs = DRIVER_ATTRS | {
        "_code": attr.label(default = Label("//drivers:cli.main")),
        "_runtime": attr.label(default = Label("//rules_rocm/private/windows:s3_files")),
        "_start": attr.label(default = Label("//rules_rocm/private/windows:s3_start_program"), allow_single_file = True),
    },
)

def short_paths(files):
    return [file.short_path for file in files.to_list()]

def python_request(ctx, *, dependencies, tools, wheels, gfx):
    """Describes a Python with wheels installed.

    Args:
      ctx: of a rule with IN_ROOTFS_ATTRS and the ROCm toolchain.
      dependencies: see describe_rootfs.
      tools: likewise.
      wheels: a depset of the wheels, or their folders.
      gfx: the GPU targets that they were built for.

    Returns:
      The fields of rocm_wheels.base.requests.PythonRequest, and a depset of the files that they name.
    """
    rootfs, rootfs_files = describe_rootfs(ctx, dependencies, lambda file: file.short_path, tools)
    return {"gfx": gfx, "label": str(ctx.label), "rootfs": rootfs, "wheels": short_paths(wheels)}, depset(transitive = [rootfs_files, wheels])

def run_step(ctx, function, fields, files):
    """Returns the providers of a rule with IN_ROOTFS_ATTRS whose program hands a request and its arguments to a driver."""
    request = ctx.actions.declare_file(ctx.label.name + ".json")
    ctx.actions.write(request, json.encode_indent(fields))
    return run_script(
        ctx,
        module = STEP_PROGRAM,
        arguments = step_flags(function, request.short_path, ctx.file._host.short_path) + ["--"],
        code = ctx.attr._code,
        files = files + [depset([request, ctx.file._host])],
    )

IN_ROOTFS_ATTRS = DRIVER_ATTRS | ROOTFS_ATTRS | PYTHON_ATTRS | {
    "checked": attr.string_list(doc = "See settings_checked."),
    "_host": attr.label(default = HOST_ANCHOR, allow_single_file = True),
}

def _wheel_python_impl(ctx):
    wheel = ctx.attr.wheel[RocmWheelInfo]
    tools = [ctx.attr.devices] if ctx.attr.devices else []
    wheels = depset(ctx.files.packages, transitive = [wheel.finished])
    gfx = ctx.attr.gpu_targets[GpuTargetsInfo].targets if ctx.attr.gpu_targets else []
    request, files = python_request(ctx, dependencies = [ctx.attr.wheel], tools = tools, wheels = wheels, gfx = gfx)
    return run_step(ctx, "sandbox.interpreter.run_python", request, [files]) + [
        joined_layers(layers_of(ctx.attr.layers + tools, [ctx.attr.wheel])),
        RocmRunInfo(for_imports = wheel.for_imports, gfx = gfx, wheels = wheels),
    ]

wheel_python = rule(
    doc = "Python in the locked build environment, with a wheel and its dependencies installed.",
    implementation = _wheel_python_impl,
    executable = True,
    toolchains = [TOOLCHAIN_TYPE],
    attrs = IN_ROOTFS_ATTRS | {
        "devices": attr.label(),
        "gpu_targets": attr.label(providers = [GpuTargetsInfo]),
        "packages": attr.label_list(allow_files = [".whl"], doc = "Further wheels to install."),
        "wheel": attr.label(mandatory = True),
        "_code": attr.label(default = Label("//drivers:sandbox.interpreter")),
    },
)
