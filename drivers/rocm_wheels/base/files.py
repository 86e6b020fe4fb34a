"""File operations that stay whole when a process is killed or has a rival."""

import contextlib
import hashlib
import importlib.util
import os
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

GIB = 1 << 30

_POLL_SECONDS = 0.02
_SILENT_WAIT_SECONDS = 3
# On NFS, or on a disk that is mounted with `discard`, each removal waits for the device, so many run at once.
_REMOVING_THREADS = 32


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_atomically(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_text(text, encoding="utf-8", newline="\n")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_tree(path: Path) -> None:
    """Removes a folder if it exists, even where a build left parts of it read-only."""
    # Unlike rmtree, os.walk follows a link at the top, and Windows's junctions.
    if os.name == "nt" or path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with ThreadPoolExecutor(_REMOVING_THREADS) as pool:
            for parent, _, _ in os.walk(path, topdown=False):
                pool.submit(shutil.rmtree, parent, ignore_errors=True)
    if not path.exists():
        return
    for parent, folders, files in os.walk(path):
        for name in folders:
            folder = Path(parent, name)
            if not folder.is_symlink():
                folder.chmod(stat.S_IRWXU)
        # Windows deletes no read-only file, and git's objects are such.
        for name in files if os.name == "nt" else ():
            with contextlib.suppress(OSError):
                Path(parent, name).chmod(stat.S_IRWXU)
    shutil.rmtree(path)


def find_workspace(folder: Path) -> Path | None:
    """Returns the nearest folder, at or above this one, that has a MODULE.bazel."""
    return next((place for place in (folder, *folder.parents) if (place / "MODULE.bazel").is_file()), None)


def _try_lock(file: IO[str], *, shared: bool = False) -> bool:
    try:
        if importlib.util.find_spec("fcntl"):
            fcntl = importlib.import_module("fcntl")
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        else:
            msvcrt = importlib.import_module("msvcrt")
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
    except (BlockingIOError, PermissionError):
        return False
    return True


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Holds an exclusive lock, which the kernel releases if the process dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    subject = path.parent if path.name == ".lock" else path.with_suffix("")
    with path.open("a") as file:
        polls = 0
        while not _try_lock(file):
            time.sleep(_POLL_SECONDS)
            if (polls := polls + 1) == round(_SILENT_WAIT_SECONDS / _POLL_SECONDS):
                print(f"Waiting for another process to finish with {subject}.", file=sys.stderr)
        yield


def is_locked(path: Path) -> bool:
    with contextlib.suppress(FileNotFoundError), path.open() as file:
        # A shared lock keeps two processes that only ask from taking each other for the holder.
        return not _try_lock(file, shared=True)
    return False


@contextlib.contextmanager
def created_once(folder: Path) -> Iterator[Path | None]:
    """Yields an empty folder to fill, which then becomes `folder`; or None if that exists."""
    with locked(folder.with_name(f"{folder.name}.lock")):
        if folder.exists():
            yield None
            return
        partial = folder.with_name(f"{folder.name}.partial")
        remove_tree(partial)
        partial.mkdir()
        try:
            yield partial
            partial.rename(folder)
        finally:
            remove_tree(partial)
