"""Tells the drivers this machine's settings without putting them in any action's key.

The cache folder and the job count differ between machines and never change a wheel. Passed as
arguments or through --action_env, they would defeat the remote cache. So an action's input is
`anchor`, which never changes, and the driver reads the file that lies beside it.
"""

load(":drivers.bzl", "on_windows")

_VARIABLES = [
    "BAZELRC",
    "HOME",
    "NETRC",
    "PATH",
    "ROCM_WHEELS_BAZEL_FLAGS",
    "ROCM_WHEELS_BUILD_GIB",
    "ROCM_WHEELS_CACHE",
    "ROCM_WHEELS_COMPILE_CACHE_GIB",
    "ROCM_WHEELS_JOBS",
    "ROCM_WHEELS_SHARED_CACHE",
    "ROCM_WHEELS_SHARED_CACHE_WRITE",
    "SSL_CERT_FILE",
    "XDG_CACHE_HOME",
]

# sandbox/windows/machine.py tells what these are for.
_WINDOWS_VARIABLES = [
    "CCACHE_REMOTE_STORAGE",
    "ComSpec",
    "INCLUDE",
    "LIB",
    "LIBPATH",
    "LOCALAPPDATA",
    "ProgramData",
    "ProgramFiles",
    "ProgramFiles(x86)",
    "ROCM_WHEELS_WORK",
    "SystemDrive",
    "SystemRoot",
    "VCINSTALLDIR",
    "VCToolsInstallDir",
    "VCToolsRedistDir",
    "VCToolsVersion",
    "VSCMD_ARG_TGT_ARCH",
    "VSINSTALLDIR",
    "VisualStudioVersion",
    "WindowsSDKVersion",
    "WindowsSdkDir",
    "libuv_ROOT",
]

def variable(ctx, name):
    """Returns a variable of Windows, whose name some programs put in capitals on its way to Bazel."""
    return ctx.getenv(name) or ctx.getenv(name.upper(), "")

def _host_repository_impl(ctx):
    settings = {name: ctx.getenv(name, "") for name in _VARIABLES} | {"workspace": str(ctx.workspace_root)}
    if on_windows(ctx):
        settings |= {name.upper(): variable(ctx, name) for name in _WINDOWS_VARIABLES}
    ctx.file("environment.json", json.encode(settings), executable = False)
    ctx.file("anchor", "", executable = False)
    ctx.file("BUILD.bazel", 'exports_files(["anchor"])\n')

host_repository = repository_rule(implementation = _host_repository_impl)
