"""The workspace and Bazel server that JAX's development mode keeps, one for each output base of the outer Bazel."""

import contextlib
import hashlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from rocm_wheels.base.files import locked, remove_tree, write_atomically
from rocm_wheels.base.host import Host
from rocm_wheels.base.records import to_json
from rocm_wheels.building.jax.inner_build import session_of
from rocm_wheels.building.workspace import FAILED, FINISHED, Status, Workspace
from rocm_wheels.sandbox import layout


def owner_of(anchor: Path) -> str:
    """Returns a short ID for the outer Bazel's output base, given the anchor file of its @rocm_host."""
    return hashlib.sha256(bytes(anchor.resolve())).hexdigest()[:8]


def _workspace(host: Host, anchor: Path) -> Workspace:
    return Workspace(host.builds / f"jax-develop-{owner_of(anchor)}")


@contextlib.contextmanager
def kept_workspace(host: Host, anchor: Path, label: str) -> Iterator[Workspace]:
    workspace = _workspace(host, anchor)
    os.umask(0o022)
    with locked(workspace.lock):
        layout.on_host(workspace.work, layout.BASE_ENVIRONMENT["HOME"]).mkdir(parents=True, exist_ok=True)
        remove_tree(layout.on_host(workspace.work, layout.DIST))
        # Empty these in place: the running sandbox has the compile record mounted, and would not see a new file.
        for file in (workspace.log, workspace.record):
            file.write_bytes(b"")
        write_atomically(workspace.status_file, to_json(Status(label, time.time())))
        try:
            yield workspace
        except Exception:
            workspace.report(FAILED)
            raise
        workspace.report(FINISHED)


def stop(host: Host, anchor: Path, *, clean: bool) -> str:
    """Stops the kept Bazel server, and returns a message for the user."""
    workspace = _workspace(host, anchor)
    with locked(workspace.lock):
        done = "Stopped JAX's Bazel." if session_of(workspace).stop() else "JAX's Bazel was not running."
        if not workspace.folder.exists():
            return done
        if clean:
            remove_tree(workspace.folder)
            return f"{done} Removed {workspace.folder}."
        return f"{done} Its outputs stay in {workspace.folder}; --clean removes them."
