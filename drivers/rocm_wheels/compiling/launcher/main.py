"""The launcher's entry point: decides whether a compiler call is cached, recorded or simply run.

usage: main SETTINGS_JSON (NAME | --any-compiler COMPILER) ARGUMENTS...
"""

import gc
import json
import os
import signal
import sys

from rocm_wheels.compiling.launcher.arguments import expand_response_files, find_output, find_source
from rocm_wheels.compiling.launcher.compile import compile_file
from rocm_wheels.compiling.launcher.kernels import compile_kernel
from rocm_wheels.compiling.launcher.process import job_slot, record, run
from rocm_wheels.compiling.launcher.recording import RUN_TWIN, leave_placeholder, run_twin
from rocm_wheels.compiling.launcher.replay import replay
from rocm_wheels.compiling.launcher.settings import ANY_COMPILER, COPY_WATCHER, KERNEL, REPLAY, Settings

_WRITES_NO_OBJECT = {"-E", "-M", "-MM", "-###", "-fsyntax-only", "--version", "-dumpversion"}
_NAME_PROCESSORS = ("-march=", "-mcpu=", "-mtune=", "--offload-arch=", "--cuda-gpu-arch=")
# CMake's checks run in randomly named folders: they never hit, and are not the project's compiles.
_PROBE_FOLDERS = ("/CMakeScratch", "/CMakeTmp", "/CompilerId", "/CMakeFiles/Check", "/CMakeFiles/Find")
_FIND_HIP_DEPENDENCIES = ".depend.pre"
_NOT_FOUND = 127


def launch(settings: Settings, tool: str, given: list[str]) -> int:
    compiler = settings["compilers"][tool]
    arguments = expand_response_files(given)
    if native := [flag for flag in arguments if flag.startswith(_NAME_PROCESSORS) and "native" in flag]:
        print(
            f"{tool}: error: {native[0]} would let this machine decide what the wheel runs on. "
            "Turn that option of the project off, or name a processor.",
            file=sys.stderr,
        )
        return 1
    source = find_source(arguments)
    is_probe = any(folder in os.getcwd() or folder in source for folder in _PROBE_FOLDERS)
    if "-M" in arguments and find_output(arguments).endswith(_FIND_HIP_DEPENDENCIES) and not settings["keeps_tree"]:
        # CMake's FindHIP preprocesses each file for each target only to list its headers for an incremental build. This
        # tree is not kept, so skip that work.
        with open(find_output(arguments), "wb") as file:
            file.write(os.fsencode(f"object: {source}\n"))
        return 0
    if settings["recording"] and not is_probe and leave_placeholder(settings, tool, arguments):
        return 0
    if is_probe or _WRITES_NO_OBJECT.intersection(arguments):
        return run(settings, [compiler, *given]).status

    if source:
        return compile_file(settings, tool, arguments)
    with job_slot(settings):
        outcome = run(settings, [compiler, *given])
    record(settings, "link", "", outcome)
    return outcome.status


def launch_any(settings: Settings, argv: list[str]) -> int:
    """Handles a real compiler here, and just runs anything else: a wrapper or hipcc calls the launcher itself."""
    name = os.path.basename(argv[0])
    if name in settings["compilers"] and os.path.realpath(argv[0]) == os.path.realpath(settings["compilers"][name]):
        return launch(settings, name, argv[1:])
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr)
        return _NOT_FOUND


def main() -> None:
    # The process is short-lived, and collecting its garbage or tidying up at its end would slow every hit.
    gc.disable()
    with open(sys.argv[1], encoding="utf-8") as file:
        settings: Settings = json.load(file)
    # Drop the placeholders' watcher, so that a compile has the same key with and without placeholders.
    if preload := os.environ.pop("LD_PRELOAD", "").replace(COPY_WATCHER, "").strip():
        os.environ["LD_PRELOAD"] = preload
    status = _dispatch(settings, sys.argv[2], sys.argv[3:])
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def _dispatch(settings: Settings, tool: str, arguments: list[str]) -> int:
    if tool == RUN_TWIN:
        return run_twin(settings, arguments[0], arguments[1:])
    if tool == REPLAY:
        return replay(settings, arguments[0])
    if tool == KERNEL:
        return compile_kernel(settings, arguments[0], arguments[1], arguments[2:])
    if tool == ANY_COMPILER:
        return launch_any(settings, arguments)
    return launch(settings, tool, arguments)
