"""Prints the shell lines that send a ROCm build outside Bazel through a compile cache."""

import argparse
import os
import shlex
import shutil
import sys
from pathlib import Path

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.cli.linux_only import require_linux
from rocm_wheels.compiling.toolchain import knows_launcher

_SETTINGS = {
    "sccache": {
        # sccache's server exits after ten idle minutes, which one HIP compile can outlast, and loses its statistics.
        "SCCACHE_IDLE_TIMEOUT": "0",
        # sccache's direct mode misses a new header that hides another on the include path.
        "SCCACHE_DIRECT": "false",
    },
    # Identify the compiler by its content, since unpacking the same SDK again changes its mtime.
    "ccache": {"CCACHE_COMPILERCHECK": "content"},
}
# hipcc puts the launcher's path between double quotes, in a command for the shell.
_SPECIAL_IN_QUOTES = '"$`\\'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = 'Use it as: eval "$(rocm-wheels cache-env)"'
    parser.add_argument(
        "--cache",
        choices=["sccache", "sccache-host", "ccache"],
        default="sccache",
        help="sccache-host leaves HIP compiles uncached (default: %(default)s)",
    )
    parser.add_argument(
        "--rocm-path",
        metavar="DIR",
        help="the folder that holds bin/hipcc (default: $ROCM_PATH, $ROCM_HOME, the hipcc on PATH, or /opt/rocm)",
    )


def run(arguments: argparse.Namespace) -> None:
    require_linux("cache-env")
    name = arguments.cache.removesuffix("-host")
    program = _find_program(name)
    hipcc = _find_hipcc(arguments.rocm_path)
    variables = {"CMAKE_C_COMPILER_LAUNCHER": program, "CMAKE_CXX_COMPILER_LAUNCHER": program, **_SETTINGS[name]}
    if arguments.cache != "sccache-host":
        variables["CMAKE_HIP_COMPILER_LAUNCHER"] = program
        if knows_launcher(hipcc):
            variables["HIP_CLANG_LAUNCHER"] = program
        else:
            print(
                f"note: {printable(str(hipcc))} does not know HIP_CLANG_LAUNCHER, which came with ROCm 7.13. What it "
                "compiles stays uncached, as with FindHIP and PyTorch's extension builder. "
                "CMake's HIP language is cached.",
                file=sys.stderr,
            )
    for variable, value in variables.items():
        print(f"export {variable}={shlex.quote(value)}")
    # An earlier `cache-env` with other options may have set these in the same shell.
    for variable in ("CMAKE_HIP_COMPILER_LAUNCHER", "HIP_CLANG_LAUNCHER"):
        if variable not in variables:
            print(f"unset {variable}")


def _find_program(name: str) -> str:
    found = shutil.which(name)
    if not found:
        raise UserError(f"there is no {name} on PATH. Install the package {name}, or choose another --cache.")
    path = str(Path(found).absolute())
    if set(path) & set(f"{_SPECIAL_IN_QUOTES};"):
        raise UserError(f"{name} is at {path!r}, and hipcc or CMake would misread that path. Move it to a plainer one.")
    return path


def _find_hipcc(given: str | None) -> Path:
    named = {"--rocm-path": given} | {name: os.environ.get(name) or None for name in ("ROCM_PATH", "ROCM_HOME")}
    for origin, folder in named.items():
        if folder is not None:
            hipcc = Path(os.path.expanduser(folder), "bin/hipcc")
            if not hipcc.is_file():
                raise UserError(f"{origin} is {folder!r}, which has no bin/hipcc. Name the top folder of a ROCm.")
            return hipcc
    found = shutil.which("hipcc") or shutil.which("/opt/rocm/bin/hipcc")
    if not found:
        raise UserError(
            "found no ROCm: there is no hipcc on PATH or in /opt/rocm/bin. Give --rocm-path; for AMD's "
            "wheels, `rocm-sdk path --root` prints the folder."
        )
    return Path(found)
