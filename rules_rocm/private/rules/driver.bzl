"""How the rules start the Python drivers."""

load("@bazel_skylib//rules:common_settings.bzl", "BuildSettingInfo")
load("//rules_rocm/private:windows.bzl", "SYSTEM_ATTRS", "is_windows")

_START = Label("//rules_rocm/private/windows:start_program")
_RUNTIME = Label("//rules_rocm/private/windows:files")
_LAUNCH = Label("//drivers:launch.py")
_PYTHON = ["python3", "-I", "-S", "-X", "utf8"]

STEP_PROGRAM = "cli.step"
_STEP_CODE = Label("//drivers:" + STEP_PROGRAM)

# `rocm-wheels reproduce` puts the outputs of the steps that it does not test in $ROCM_WHEELS_REUSE, and those steps
# then only copy them. The variable comes through --action_env, so such a copy never has an ordinary step's cache key.
_REUSE_OR_RUN = """\
if [ -e "$${{ROCM_WHEELS_REUSE:-/dev/null}}/{first_output}" ]; then
  for output in $(OUTS); do cp "$$ROCM_WHEELS_REUSE/$$output" "$$output"; done
else
  {command}
fi"""

# For actions that need this machine's checkouts or the ROCm of the stack `local`, which no remote worker has.
ON_THIS_MACHINE = {"no-remote-exec": "1"}

HOST_ANCHOR = Label("@rocm_host//:anchor")

DRIVER_ATTRS = SYSTEM_ATTRS | {
    "_launch": attr.label(default = _LAUNCH, allow_single_file = True),
    "_runtime": attr.label(default = _RUNTIME),
    "_stack_name": attr.label(default = Label("//config:stack")),
    "_start": attr.label(default = _START, allow_single_file = True),
    "_step_code": attr.label(default = _STEP_CODE),
}

def driver_files(ctx, code):
    """Returns the files that a driver needs, given the target that lists its own code."""
    return depset([ctx.file._start, ctx.file._launch], transitive = [ctx.attr._runtime.files, ctx.attr._step_code.files, code.files])

def driver_argv(start, launch, module, bytecode = "bazel-out/rocm-wheels-bytecode"):
    """Returns the command for a module of rocm_wheels, given the paths of start_program and launch.py.

    Bytecode is cached in `bytecode`, since the locked Python comes with none, and compiling its library again would
    take most of a short run.
    """
    return [start] + _PYTHON + ["-X", "pycache_prefix=" + bytecode, launch, "rocm_wheels." + module]

def windows_argv(python, launch, module):
    """Returns what driver_argv does, for Windows. Its Python is a virtual environment, with bytecode of its own."""
    return [python, "-I", "-B", "-X", "utf8", launch, "rocm_wheels." + module]

def step_flags(function, request, host = None, outputs = []):
    """Returns the flags of STEP_PROGRAM, given a function of rocm_wheels and the paths of its files."""
    return ["--step=" + function, "--request=" + request] + (["--host=" + host] if host else []) + ["--output=" + path for path in outputs]

def run_in_worker(ctx, *, flags, inputs, outputs, code, **kwargs):
    """Runs a driver of the development mode as a persistent worker. No cache sees the result.

    Args:
      ctx: of a rule with DRIVER_ATTRS.
      flags: see step_flags. The first names the step, and each step has a worker of its own.
      inputs: a depset.
      outputs: a list.
      code: the target that lists the driver's files.
      **kwargs: further arguments of ctx.actions.run.
    """
    flag_file = ctx.actions.args().use_param_file("--flagfile=%s", use_always = True).set_param_file_format("multiline")
    ctx.actions.run(
        executable = ctx.file._start,
        arguments = driver_argv(ctx.file._start.path, ctx.file._launch.path, STEP_PROGRAM)[1:] + [flags[0], flag_file.add_all(flags[1:])],
        inputs = inputs,
        tools = driver_files(ctx, code),
        outputs = outputs,
        execution_requirements = {"no-cache": "1", "no-remote": "1", "no-sandbox": "1", "requires-worker-protocol": "json", "supports-workers": "1"},
        use_default_shell_env = True,
        **kwargs
    )

def run_driver(ctx, *, function, request, inputs, outputs, named_outputs = [], step = "finish", code = None, host = None, in_worker = False, execution_requirements = {}, **kwargs):
    """Hands a request to a driver, in an action of the rule's own.

    Args:
      ctx: of a rule with DRIVER_ATTRS.
      function: of rocm_wheels, which carries the request out.
      request: a dict.
      inputs: the files that the request names, as a list or a depset.
      outputs: the files whose paths the function takes, in its order.
      named_outputs: further files to write, which the request names.
      step: tells the requests of one target apart.
      code: the target that lists the driver's files, if not the rule's `_code`.
      host: the file of HOST_ANCHOR, for a driver that uses the cache folder.
      in_worker: see run_in_worker.
      execution_requirements: see ctx.actions.run.
      **kwargs: further arguments of ctx.actions.run.
    """
    request_file = ctx.actions.declare_file("{}.{}.json".format(ctx.label.name, step))
    ctx.actions.write(request_file, json.encode_indent(request))
    flags = step_flags(function, request_file.path, host.path if host else None, [file.path for file in outputs])
    inputs = depset([request_file] + ([host] if host else []), transitive = [depset(inputs) if type(inputs) == "list" else inputs])
    code = code or ctx.attr._code
    if in_worker:
        run_in_worker(ctx, flags = flags, inputs = inputs, outputs = outputs + named_outputs, code = code, **kwargs)
        return
    if host:
        # Bazel's sandbox would hide the cache folder.
        execution_requirements = execution_requirements | {"no-sandbox": "1"}
        execution_requirements |= ON_THIS_MACHINE if ctx.attr._stack_name[BuildSettingInfo].value == "local" else {}
    argv = windows_argv if is_windows(ctx) else driver_argv
    ctx.actions.run(
        executable = ctx.file._start,
        arguments = argv(ctx.file._start.path, ctx.file._launch.path, STEP_PROGRAM)[1:] + flags,
        inputs = depset(transitive = [inputs, driver_files(ctx, code)]),
        outputs = outputs + named_outputs,
        execution_requirements = execution_requirements,
        use_default_shell_env = True,
        **kwargs
    )

def driver_genrule(name, *, function, code, request, outs, message, local_if = [], **kwargs):
    """Declares a genrule that hands a request to a driver which works in the sandbox.

    Args:
      name: the genrule's name.
      function: of rocm_wheels, which carries the request out.
      code: the targets that list the driver's files.
      request: a target whose default output is the request, and whose output group `inputs` holds
        the files that the request names.
      outs: the driver's outputs. It is told the path of the first.
      message: what Bazel shows while the driver runs.
      local_if: conditions under which it cannot run on a remote worker.
      **kwargs: attributes that all rules have.
    """
    native.filegroup(name = name + ".inputs", srcs = [request], output_group = "inputs", **kwargs)
    path = lambda label: "$(execpath {})".format(label)
    flags = step_flags(function, path(request), path(HOST_ANCHOR), [path(outs[0])])
    where = select({condition: ON_THIS_MACHINE for condition in [Label("//rules_rocm/private:stack_is_local")] + local_if} | {"//conditions:default": {}})
    native.genrule(
        name = name,
        srcs = [request, name + ".inputs", HOST_ANCHOR, _START, _LAUNCH, _RUNTIME, _STEP_CODE] + code,
        outs = outs,
        cmd = _REUSE_OR_RUN.format(first_output = path(outs[0]), command = " ".join(driver_argv(path(_START), path(_LAUNCH), STEP_PROGRAM) + flags)),
        # Bazel uses this command when the action runs on Windows.
        cmd_bat = " ".join(windows_argv(path(_START), path(_LAUNCH), STEP_PROGRAM) + flags),
        message = message,
        # bubblewrap isolates the build, and Bazel's own sandbox would hide the cache folder.
        **(kwargs | {"exec_properties": kwargs.get("exec_properties", {}) | where, "tags": kwargs["tags"] + ["no-sandbox"]})
    )
