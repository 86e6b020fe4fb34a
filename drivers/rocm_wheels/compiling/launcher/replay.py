"""Runs the passes that an earlier build recorded."""

import functools
import json
import os
import sys
from collections.abc import Callable
from typing import Any, TypedDict

from rocm_wheels.compiling.launcher.arguments import dependency_file, find_output, without_output
from rocm_wheels.compiling.launcher.compile import Pass, run_pass
from rocm_wheels.compiling.launcher.process import new_scratch_folder, remove_scratch_folder
from rocm_wheels.compiling.launcher.settings import Settings


class RecordedPass(TypedDict):
    folder: str
    # Variables to add to the environment that the replay runs in.
    environment: dict[str, str]
    # The fields of a Pass.
    fields: dict[str, Any]


def replay(settings: Settings, file: str) -> int:
    """Runs the passes that `file` lists. A failed pass shows in the compile record, but the replay succeeds."""
    with open(file, encoding="utf-8") as listing:
        passes: list[RecordedPass] = json.load(listing)
    run_in_children([functools.partial(_replay_one, settings, recorded) for recorded in passes], settings["jobs"])
    return 0


def _replay_one(settings: Settings, recorded: RecordedPass) -> int:
    one = Pass(**recorded["fields"])
    os.makedirs(recorded["folder"], exist_ok=True)
    os.chdir(recorded["folder"])
    os.environ.update(recorded["environment"])
    folder = new_scratch_folder()
    if one.kind == "hip" and not one.unsplit:
        output = f"{folder}/{os.path.basename(find_output(one.arguments))}"
        one = one._replace(arguments=[*without_output(one.arguments), "-o", output])
    for output in (find_output(one.arguments), dependency_file(one.arguments)):
        os.makedirs(os.path.dirname(output) or ".", exist_ok=True)
    try:
        return run_pass(settings, one)
    finally:
        remove_scratch_folder(folder)


def run_in_children(tasks: list[Callable[[], int]], jobs: int) -> None:
    """Starts the tasks in order, each in a process whose folder and environment it may change."""
    for number, task in enumerate(tasks):
        if number >= jobs:
            os.wait()
        if not os.fork():
            try:
                task()
            except Exception:
                sys.excepthook(*sys.exc_info())
            finally:
                os._exit(0)
    for _ in tasks[:jobs]:
        os.wait()
