"""One step's folder in the cache: its work tree, its log and its status."""

import contextlib
import hashlib
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from rocm_wheels.base.files import is_locked, locked, remove_tree, write_atomically
from rocm_wheels.base.records import read_json, to_json
from rocm_wheels.sandbox import layout

FINISHED = "finished"
FAILED = "failed"
# The script that opens a shell holds the values of `env`, which may be secrets.
_PRIVATE = 0o700


@dataclass(frozen=True)
class Status:
    label: str
    started: float
    phase: str = "starting"
    # Zero in a step that compiles nothing.
    jobs: int = 0


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lock = folder.with_name(f"{folder.name}.lock")
        self.work = folder / "work"
        self.source = layout.on_host(self.work, layout.SOURCE)
        self.tools = folder / "tools"
        self.log = folder / "build.log"
        self.record = folder / "compiles.jsonl"
        self.timeline = folder / "timeline.json"
        self.openings = layout.on_host(self.work, layout.OPENINGS)
        self.shell = folder / "shell"
        self.status_file = folder / "status.json"

    def empty_tree(self) -> None:
        remove_tree(self.work)
        self.source.mkdir(parents=True)
        layout.on_host(self.work, layout.BASE_ENVIRONMENT["HOME"]).mkdir()

    def is_running(self) -> bool:
        return is_locked(self.lock)

    def status(self) -> Status:
        return read_json(Status, self.status_file)

    def report(self, phase: str, jobs: int = 0) -> None:
        status = self.status()
        write_atomically(self.status_file, to_json(replace(status, phase=phase, jobs=jobs or status.jobs)))


def _workspace_for(builds: Path, label: str, output: Path) -> Workspace:
    """Names the folder after the output's path, so that each run of a step finds what the last run left."""
    name = re.sub(r"[^A-Za-z0-9]+", "-", label).strip("-")[-60:]
    return Workspace(builds / f"{name}-{hashlib.sha256(bytes(output.absolute())).hexdigest()[:8]}")


@contextlib.contextmanager
def _reporting(workspace: Workspace, label: str) -> Iterator[None]:
    write_atomically(workspace.status_file, to_json(Status(label, time.time())))
    try:
        yield
    except Exception:
        workspace.report(FAILED)
        raise
    workspace.report(FINISHED)


@contextlib.contextmanager
def open_workspace(builds: Path, label: str, output: Path) -> Iterator[Workspace]:
    """Yields an empty workspace. Its tree is removed on success, and kept for debugging on failure."""
    workspace = _workspace_for(builds, label, output)
    os.umask(0o022)
    with locked(workspace.lock):
        remove_tree(workspace.folder)
        workspace.folder.mkdir(mode=_PRIVATE)
        workspace.empty_tree()
        with _reporting(workspace, label):
            yield workspace
            remove_tree(workspace.work)
            workspace.shell.unlink(missing_ok=True)


@contextlib.contextmanager
def reopen_workspace(builds: Path, label: str, output: Path) -> Iterator[Workspace]:
    """Yields a workspace with a new log and the tree that it last had, if any."""
    workspace = _workspace_for(builds, label, output)
    os.umask(0o022)
    with locked(workspace.lock):
        workspace.folder.mkdir(mode=_PRIVATE, exist_ok=True)
        for file in (workspace.log, workspace.record, workspace.timeline):
            file.unlink(missing_ok=True)
        with _reporting(workspace, label):
            yield workspace
