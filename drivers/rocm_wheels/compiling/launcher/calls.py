"""Decides whether a compiler call is cached, recorded or simply run."""

import os
import signal
import sys

from rocm_wheels.compiling.launcher.arguments import expand_response_files, find_output, find_source
from rocm_wheels.compiling.launcher.compile import compile_file, serve_file
from rocm_wheels.compiling.launcher.process import job_slot, record, run
from rocm_wheels.compiling.launcher.recording import leave_placeholder
from rocm_wheels.compiling.launcher.server import Answer
from rocm_wheels.compiling.launcher.settings import ANY_COMPILER, Settings
from rocm_wheels.compiling.launcher.statuses import RememberingPresent

_WRITES_NO_OBJECT = {"-E", "-M", "-MM", "-###", "-fsyntax-only", "--version", "-dumpversion"}
_NAME_PROCESSORS = ("-march=", "-mcpu=", "-mtune=", "--offload-arch=", "--cuda-gpu-arch=")
# CMake's checks run in randomly named folders: they never hit, and are not the project's compiles.
_PROBE_FOLDERS = ("/CMakeScratch", "/CMakeTmp", "/CompilerId", "/CMakeFiles/Check", "/CMakeFiles/Find")
_FIND_HIP_DEPENDENCIES = ".depend.pre"
# These paths mean something else in another process, and a response file may be a pipe that can be read only once.
_OF_THE_CALLER = ("/dev/", "/proc/", " @")
_WRAPPERS = "/tools/bin/"
_NOT_FOUND = 127


def launch(settings: Settings, tool: str, given: list[str]) -> int:
    compiler = settings["compilers"][tool]
    arguments = expand_response_files(given)
    if native := _native_flag(arguments):
        print(
            f"{tool}: error: {native} would let this machine decide what the wheel runs on. "
            "Turn that option of the project off, or name a processor.",
            file=sys.stderr,
        )
        return 1
    if _skip_dependency_scan(settings, arguments):
        return 0
    is_probe = _is_probe(arguments)
    if settings["recording"] and not is_probe and leave_placeholder(settings, tool, arguments):
        return 0
    if is_probe or _WRITES_NO_OBJECT.intersection(arguments):
        return run(settings, [compiler, *given]).status

    if find_source(arguments):
        return compile_file(settings, tool, arguments)
    with job_slot(settings):
        outcome = run(settings, [compiler, *given])
    record(settings, "link", "", outcome)
    return outcome.status


def launch_any(settings: Settings, argv: list[str]) -> int:
    """Handles a real compiler here, and just runs anything else: a wrapper or hipcc calls the launcher itself."""
    if tool := _tool_at(settings, argv[0]):
        return launch(settings, tool, argv[1:])
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr)
        return _NOT_FOUND


def answer_at_once(settings: Settings, tool: str, arguments: list[str]) -> Answer | None:
    """Does what `launch` would, if that succeeds without compiling. It may run in another process than the caller."""
    if skipped := int(tool == ANY_COMPILER):
        if arguments[0].startswith(_WRAPPERS):
            return Answer(arguments[0], skipped)
        tool, arguments = _tool_at(settings, arguments[0]), arguments[1:]
    line = f" {' '.join(arguments)}"
    if not tool or any(mark in line for mark in _OF_THE_CALLER) or _native_flag(arguments):
        return None
    if _skip_dependency_scan(settings, arguments):
        return Answer()
    if _is_probe(arguments) or _WRITES_NO_OBJECT.intersection(arguments):
        return Answer(settings["compilers"][tool], skipped)
    if "-c" not in arguments or not find_source(arguments):
        return None
    if settings["recording"]:
        return Answer() if leave_placeholder(settings, tool, arguments) else None
    return Answer() if serve_file(settings, tool, arguments, RememberingPresent()) else None


def _tool_at(settings: Settings, path: str) -> str:
    """Returns the name of the real compiler that `path` leads to, or an empty string."""
    compiler = settings["compilers"].get(name := os.path.basename(path))
    return name if compiler and os.path.realpath(path) == os.path.realpath(compiler) else ""


def _native_flag(arguments: list[str]) -> str:
    return next((flag for flag in arguments if "native" in flag and flag.startswith(_NAME_PROCESSORS)), "")


def _is_probe(arguments: list[str]) -> bool:
    places = f"{os.getcwd()}\0{find_source(arguments)}"
    return any(folder in places for folder in _PROBE_FOLDERS)


def _skip_dependency_scan(settings: Settings, arguments: list[str]) -> bool:
    """CMake's FindHIP preprocesses each file for each target only to list its headers, which only a kept tree needs."""
    if "-M" not in arguments or settings["keeps_tree"] or not find_output(arguments).endswith(_FIND_HIP_DEPENDENCIES):
        return False
    with open(find_output(arguments), "wb") as file:
        file.write(os.fsencode(f"object: {find_source(arguments)}\n"))
    return True
