"""Shows how far this machine's builds have come."""

import argparse
import contextlib
import os
import sys
import time

from rocm_wheels.base.host import Host
from rocm_wheels.building.progress import describe_progress
from rocm_wheels.building.workspace import Workspace

_POLL_SECONDS = 2
_IDLE_SECONDS = 20
_LOG_SECONDS = 30
_CLEAR_LINE_ABOVE = "\x1b[F\x1b[K"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--once", action="store_true", help="print the state once, and do not follow it")


def run(arguments: argparse.Namespace) -> None:
    """Waits for a build to start, and exits once no step has run for _IDLE_SECONDS."""
    host = Host.from_environment(os.environ)
    on_terminal = sys.stdout.isatty()
    shown: list[str] = []
    shown_at = 0.0
    last_busy = None
    while True:
        busy, lines = _state(host)
        now = time.monotonic()
        last_busy = now if busy else last_busy
        is_over = arguments.once or (last_busy is not None and now - last_busy > _IDLE_SECONDS)
        if on_terminal:
            width = None if is_over else os.get_terminal_size().columns - 1
            print(_CLEAR_LINE_ABOVE * len(shown) + "\n".join(line[:width] for line in lines), flush=True)
            shown = lines
        elif lines != shown and (is_over or not shown or now - shown_at > _LOG_SECONDS):
            print("\n".join(lines), flush=True)
            shown, shown_at = lines, now
        if is_over:
            return
        time.sleep(_POLL_SECONDS)


def _state(host: Host) -> tuple[bool, list[str]]:
    workspaces = [Workspace(file.parent) for file in sorted(host.builds.glob("*/status.json"))]
    running = [workspace for workspace in workspaces if workspace.is_running()]
    lines = [] if running else ["No build is running."]
    # A step that starts anew removes its folder, maybe while it is being read.
    with contextlib.suppress(FileNotFoundError):
        latest = sorted(workspaces, key=lambda workspace: workspace.status().started)[-1:]
        lines += [describe_progress(workspace, time.time()) for workspace in running or latest]
    return bool(running), lines or ["A step is starting."]
