"""One step's folder in the cache: its work tree, its log and its status."""

import contextlib
import hashlib
import os
import re
import shlex
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rocm_wheels.files import is_locked, locked, remove_tree, write_atomically
from rocm_wheels.records import to_json
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox


@dataclass(frozen=True)
class Status:
    label: str
    phase: str
    started: float
    jobs: int = 1


@dataclass(frozen=True)
class Workspace:
    folder: Path

    @property
    def work(self) -> Path:
        return self.folder / "work"

    @property
    def source(self) -> Path:
        return layout.on_host(self.work, layout.SOURCE)

    @property
    def tools(self) -> Path:
        return self.folder / "tools"

    @property
    def log(self) -> Path:
        return self.folder / "build.log"

    @property
    def record(self) -> Path:
        return self.folder / "compiles.jsonl"

    @property
    def status(self) -> Path:
        return self.folder / "status.json"

    @property
    def shell(self) -> Path:
        return self.folder / "shell"

    @property
    def lock(self) -> Path:
        return self.folder.with_name(f"{self.folder.name}.lock")

    def is_running(self) -> bool:
        return is_locked(self.lock)

    def report(self, status: Status, phase: str) -> None:
        write_atomically(self.status, to_json(replace(status, phase=phase)))

    def write_shell(self, sandbox: Sandbox) -> None:
        command = shlex.join(sandbox.command(["/bin/bash"], layout.SOURCE))
        self.shell.write_text(f'#!/bin/sh\nexec {command} "$@"\n', encoding="utf-8")
        self.shell.chmod(0o755)

    def run(self, sandbox: Sandbox, argv: Sequence[str]) -> int:
        """Runs a command at the top of the source tree, with its output added to the log."""
        with self.log.open("a", encoding="utf-8") as log:
            print("+", shlex.join(argv), file=log, flush=True)
            command = sandbox.command(argv, layout.SOURCE)
            # A session of its own keeps the build from the user's terminal.
            return subprocess.call(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)


@contextlib.contextmanager
def open_workspace(builds: Path, label: str, output: Path) -> Iterator[tuple[Workspace, Status]]:
    """Yields an empty workspace. Its tree is removed on success, and kept for a look on failure.

    The folder follows from the output's path, so each attempt replaces what the last one left.
    """
    name = re.sub(r"[^A-Za-z0-9]+", "-", label.rpartition(":")[2])[:60]
    workspace = Workspace(builds / f"{name}-{hashlib.sha256(bytes(output.absolute())).hexdigest()[:8]}")
    os.umask(0o022)
    with locked(workspace.lock):
        remove_tree(workspace.folder)
        workspace.source.mkdir(parents=True)
        layout.on_host(workspace.work, layout.BASE_ENVIRONMENT["HOME"]).mkdir()
        status = Status(label, "starting", time.time())
        workspace.report(status, status.phase)
        yield workspace, status
        remove_tree(workspace.work)
        workspace.shell.unlink(missing_ok=True)
