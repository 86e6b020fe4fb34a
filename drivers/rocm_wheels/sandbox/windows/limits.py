"""Keeps a build's commands and paths within Windows's length limits.

setuptools names all objects on the linker's command line, and torch's extension builder repeats a source's whole path
below the build folder. Both would fail only after hours of compiling.

A copy of this file is loaded into every Python process of a build, so it imports nothing of rocm_wheels.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import PureWindowsPath
from typing import Any

MAX_PATH = 259
# cmd.exe's limit, the lowest that a command may meet.
MAX_COMMAND = 8191
# The module name under which the copy is installed.
MODULE = "rocm_wheels_limits"
# Starts the line of a refusal in the build's log.
REFUSAL = "rocm-wheels refuses: "

_LINKERS = ("lib", "link", "lld-link", "llvm-lib")
_COMPILERS = ("cl", "clang-cl")
_COMPILED = (".c", ".cc", ".cpp", ".cu", ".cxx", ".hip", ".o", ".obj")
_FILE_OPTIONS = ("/Fo", "/Tc", "/Tp", "-Fo")


def _tool(program: str) -> str:
    return PureWindowsPath(program).stem.lower()


def with_response_file(argv: Sequence[str]) -> Sequence[str]:
    """Moves the arguments of a long command to a file, if its tool reads one."""
    start = 2 if _tool(argv[0]) == "ccache" and argv[1:] else 1
    tool, arguments = _tool(argv[start - 1]), argv[start:]
    # Microsoft's tools do not allow one response file inside another.
    if tool not in _LINKERS + _COMPILERS or any(argument.startswith("@") for argument in arguments):
        return argv
    if len(subprocess.list2cmdline(argv)) <= MAX_COMMAND:
        return argv
    # A linker also limits the length of each line. A compiler needs one line, since /link applies only to its own.
    text = ("\n" if tool in _LINKERS else " ").join(subprocess.list2cmdline([argument]) for argument in arguments)
    descriptor, path = tempfile.mkstemp(suffix=".rsp")
    with open(descriptor, "wb") as file:
        # Microsoft's tools take a file with no byte order mark to be in the system's code page.
        file.write(text.encode("ascii" if text.isascii() else "utf-16"))
    return [*argv[:start], f"@{path}"]


def _planned_files(argv: Sequence[str], folder: str) -> list[str]:
    """Returns the paths that a command is about to compile from or to."""
    tool = _tool(argv[0])
    if tool in _COMPILERS:
        return [os.path.join(folder, it[3:] if it.startswith(_FILE_OPTIONS) else it) for it in argv[1:]]
    if tool == "cmake" and list(argv[1:2]) == ["--build"] and argv[2:]:
        folder = os.path.join(folder, argv[2])
    elif tool != "ninja" or {"-t", "--version"} & set(argv):
        return []
    elif "-C" in argv[:-1]:
        folder = os.path.join(folder, argv[argv.index("-C") + 1])
    if not os.path.isfile(os.path.join(folder, "build.ninja")):
        return []
    # The first lists each output with its rule, and the second the sources.
    outputs, sources = (
        subprocess.run(["ninja", "-t", "targets", mode], cwd=folder, capture_output=True, check=False)
        .stdout.decode(errors="surrogateescape")
        .splitlines()
        for mode in ("all", "rule")
    )
    return [os.path.join(folder, name) for name in [*(line.rpartition(": ")[0] for line in outputs), *sources]]


def _refuse_long_paths(paths: Iterable[str]) -> None:
    longest = max((os.path.abspath(path) for path in paths if path.lower().endswith(_COMPILED)), key=len, default="")
    if len(longest) > MAX_PATH:
        sys.exit(
            f"\n{REFUSAL}the build's longest path has {len(longest)} characters, and MSVC's tools take {MAX_PATH}: "
            f"{longest}. Set ROCM_WHEELS_WORK to a shorter folder, or shorten the project's own paths."
        )


def _install() -> None:
    start = subprocess.Popen.__init__

    def start_within_limits(self: Any, args: Any, *positional: Any, **options: Any) -> None:
        if isinstance(args, list | tuple) and args and not options.get("shell"):
            argv = list(map(os.fsdecode, args))
            _refuse_long_paths(_planned_files(argv, os.fsdecode(options.get("cwd") or ".")))
            args = with_response_file(argv)
        start(self, args, *positional, **options)

    subprocess.Popen.__init__ = start_within_limits  # type: ignore[method-assign]


if __name__ == MODULE:
    _install()
