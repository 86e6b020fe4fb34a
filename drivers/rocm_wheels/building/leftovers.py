"""Keeps what a failed or stopped build wrote only in part from passing for whole in a kept tree.

Such a file is newer than its source, which is all that make and setuptools ask. ninja logs what it has finished.
"""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import remove_tree
from rocm_wheels.building.workspace import Workspace


@contextlib.contextmanager
def clearing_after_failure(workspace: Workspace) -> Iterator[None]:
    """A build that is stopped is left to `clear_after_stop`."""
    (marker := _marker(workspace)).touch()
    os.utime(marker, (now := time.time(), now))
    try:
        yield
    except UserError:
        _clear(workspace)
        raise
    marker.unlink()


def clear_after_stop(workspace: Workspace) -> bool:
    """Returns whether the tree can be trusted."""
    if _marker(workspace).exists():
        if not any(workspace.work.rglob("build.ninja")):
            return False
        _clear(workspace)
    return True


def clear_extensions(workspace: Workspace) -> None:
    """Has setuptools compile its extensions again. It follows no headers, and nor does torch's builder for HIP."""
    for folder in (*workspace.source.glob("build/temp.*/"), *workspace.source.glob("*/build/temp.*/")):
        if objects := list(folder.rglob("*.o")):
            for path in (*objects, *folder.parent.glob("lib.*/**/*.so")):
                path.unlink()


def _marker(workspace: Workspace) -> Path:
    """Has the time at which the build began."""
    return workspace.work / "unfinished"


def _clear(workspace: Workspace) -> None:
    """setuptools gives a copy its source's time once it is whole."""
    began = _marker(workspace).stat().st_mtime
    for folder in workspace.source.glob("build/bdist.*/"):
        remove_tree(folder)
    # Where CMake shares the folder, a plain lib/ is its own.
    pattern = "build/lib.*/**/*" if (workspace.source / "build/CMakeCache.txt").exists() else "build/lib*/**/*"
    for path in workspace.source.glob(pattern):
        if path.is_file() and path.lstat().st_mtime > began:
            path.unlink()
    _marker(workspace).unlink()
