"""How repository rules use the drivers' code."""

# The timeout is long since PyTorch with its submodules is gigabytes. git itself gives up on a transfer that stalls.
_TIMEOUT_SECONDS = 6 * 3600

def on_windows(ctx):
    """Returns whether Bazel itself runs on Windows, whatever the build is for."""
    return ctx.os.name.startswith("windows")

def is_absolute(path):
    return path.startswith(("/", "\\\\")) or path[1:3] in (":/", ":\\")

def python_command(ctx):
    """Returns the command for the drivers' Python."""
    if on_windows(ctx):
        return [_windows_runtime(ctx).get_child("Scripts/python.exe"), "-I", "-B", "-X", "utf8"]
    return [ctx.path(Label("@rocm_runtime//:start_program")), "python3", "-I", "-S", "-X", "utf8", "-X", "pycache_prefix={}".format(kept_path(ctx, "bytecode"))]

def _windows_runtime(ctx):
    return ctx.path(Label("@rocm_windows_runtime//:BUILD.bazel")).dirname

def kept_path(ctx, name):
    """Returns a path in the output base that is not erased when the repository is fetched again."""
    return ctx.path("../..").realpath.get_child("rocm-wheels", name)

def ask_driver(ctx, module, arguments, subject = None):
    """Runs a module of rocm_wheels, and returns the JSON that it prints.

    Args:
      ctx: of a repository rule.
      module: the module's name.
      arguments: its arguments.
      subject: what an error is about, if it does not say so itself.

    Returns:
      The decoded answer.
    """
    result = ctx.execute(python_command(ctx) + [ctx.path(Label("//drivers:launch.py")), "rocm_wheels." + module] + arguments, timeout = _TIMEOUT_SECONDS)
    if result.return_code:
        fail((subject + ": " if subject else "") + result.stderr.strip().removeprefix("error: "))
    return json.decode(result.stdout)

def watch_driver(ctx, *files):
    """Has the rule run again when one of these files of rocm_wheels changes."""
    for file in files:
        ctx.watch(Label("//drivers:rocm_wheels/" + file))

def pip_folder(ctx):
    """Returns the folder that holds the package pip."""
    if on_windows(ctx):
        return _windows_runtime(ctx).get_child("Lib/site-packages")
    return ctx.path(Label("@rocm_pip//:BUILD.bazel")).dirname.get_child("usr/lib/python3/dist-packages")
