"""The launcher's entry point.

usage: main SETTINGS_JSON (NAME | --any-compiler COMPILER) ARGUMENTS...
"""

import functools
import gc
import json
import os
import sys

from rocm_wheels.compiling.launcher.calls import answer_at_once, launch, launch_any
from rocm_wheels.compiling.launcher.kernels import compile_kernel
from rocm_wheels.compiling.launcher.process import drop_copy_watcher
from rocm_wheels.compiling.launcher.recording import RUN_TWIN, run_twin
from rocm_wheels.compiling.launcher.replay import replay
from rocm_wheels.compiling.launcher.server import start_server
from rocm_wheels.compiling.launcher.settings import ANY_COMPILER, KERNEL, REPLAY, Settings


def main() -> None:
    # The process is short-lived, so it neither collects its garbage nor tidies up at its end.
    gc.disable()
    with open(sys.argv[1], encoding="utf-8") as file:
        settings: Settings = json.load(file)
    drop_copy_watcher()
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
    if settings["recording"] or "ccache" in settings["caches"].values():
        start_server(functools.partial(answer_at_once, settings), settings["jobs"])
    if tool == ANY_COMPILER:
        return launch_any(settings, arguments)
    return launch(settings, tool, arguments)
