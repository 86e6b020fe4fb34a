"""Shows how far this machine's builds have come."""

import argparse
import contextlib
import os
import sys
import time

from rocm_wheels.building.progress import describe_progress
from rocm_wheels.building.workspace import Workspace
from rocm_wheels.host import Host

_TERMINAL_SECONDS = 2
_LOG_SECONDS = 30
_CLEAR_LINE_ABOVE = "\x1b[F\x1b[K"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--once", action="store_true", help="print the state once, and do not follow it")


def run(arguments: argparse.Namespace) -> None:
    host = Host.from_environment(os.environ)
    on_terminal = sys.stdout.isatty()
    shown = 0
    while True:
        workspaces = [Workspace(file.parent) for file in sorted(host.builds.glob("*/status.json"))]
        running = [workspace for workspace in workspaces if workspace.is_running()]
        lines = [] if running else ["No build is running."]
        # A step that starts anew removes its folder, maybe while it is being read.
        with contextlib.suppress(FileNotFoundError):
            latest = sorted(workspaces, key=lambda workspace: workspace.status().started)[-1:]
            lines += [describe_progress(workspace, time.time()) for workspace in running or latest]
        width = os.get_terminal_size().columns - 1 if on_terminal and running else None
        print(_CLEAR_LINE_ABOVE * shown + "\n".join(line[:width] for line in lines), flush=True)
        if arguments.once or not running:
            return
        shown = len(lines) if on_terminal else 0
        time.sleep(_TERMINAL_SECONDS if on_terminal else _LOG_SECONDS)
