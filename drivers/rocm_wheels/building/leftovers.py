"""Removes half-written files from a kept build tree after a build has failed or been interrupted.

make and setuptools would take such a file to be up to date, since it is newer than its source. ninja is safe, because
it logs the commands that finished.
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
    """Cleans up if the build fails. After an interruption, the next build calls `clear_after_stop` instead."""
    (marker := _marker(workspace)).touch()
    os.utime(marker, (now := time.time(), now))
    try:
        yield
    except UserError:
        _clear(workspace)
        raise
    marker.unlink()


def clear_after_stop(workspace: Workspace) -> bool:
    """Cleans up after an interrupted build. Returns False if the tree cannot be trusted, as without ninja."""
    if _marker(workspace).exists():
        if not any(workspace.work.rglob("build.ninja")):
            return False
        _clear(workspace)
    return True


def clear_extensions(workspace: Workspace) -> None:
    """Makes setuptools recompile its extensions. Neither it nor torch's HIP builder notices a changed header."""
    for folder in (*workspace.source.glob("build/temp.*/"), *workspace.source.glob("*/build/temp.*/")):
        if objects := list(folder.rglob("*.o")):
            for path in (*objects, *folder.parent.glob("lib.*/**/*.so")):
                path.unlink()


def _marker(workspace: Workspace) -> Path:
    """Returns the file that marks an unfinished build. Its mtime is when that build began."""
    return workspace.work / "unfinished"


def _clear(workspace: Workspace) -> None:
    """Removes setuptools' partial copies. A finished copy has its source's time, so a newer file is partial."""
    began = _marker(workspace).stat().st_mtime
    for folder in workspace.source.glob("build/bdist.*/"):
        remove_tree(folder)
    # If CMake builds in the same folder, build/lib/ belongs to CMake and must stay.
    pattern = "build/lib.*/**/*" if (workspace.source / "build/CMakeCache.txt").exists() else "build/lib*/**/*"
    for path in workspace.source.glob(pattern):
        if path.is_file() and path.lstat().st_mtime > began:
            path.unlink()
    _marker(workspace).unlink()
