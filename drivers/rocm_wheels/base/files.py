"""File operations that stay whole when a process is killed or has a rival."""

import contextlib
import hashlib
import importlib
import os
import shutil
import stat
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

GIB = 1 << 30

_POLL_SECONDS = 0.2
_SILENT_WAIT_SECONDS = 3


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


def _lock(file: IO[str], *, to_hold: bool) -> None:
    """Waits for a lock that is to be held. Otherwise it only tries, and raises BlockingIOError if that fails."""
    try:
        fcntl = importlib.import_module("fcntl")
    except ImportError:
        _lock_on_windows(file, to_hold=to_hold)
    else:
        fcntl.flock(file, fcntl.LOCK_EX if to_hold else fcntl.LOCK_SH | fcntl.LOCK_NB)


def _lock_on_windows(file: IO[str], *, to_hold: bool) -> None:
    """msvcrt's own waiting gives up after ten seconds."""
    msvcrt = importlib.import_module("msvcrt")
    while True:
        try:
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            return
        except PermissionError:
            if not to_hold:
                raise BlockingIOError from None
            time.sleep(_POLL_SECONDS)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Holds an exclusive lock, which the kernel releases if the process dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    subject = path.parent if path.name == ".lock" else path.with_suffix("")
    notice = threading.Timer(
        _SILENT_WAIT_SECONDS, sys.stderr.write, [f"Waiting for another process to finish with {subject}.\n"]
    )
    with path.open("a") as file:
        notice.start()
        try:
            _lock(file, to_hold=True)
        finally:
            notice.cancel()
            notice.join()
        yield


def is_locked(path: Path) -> bool:
    try:
        with path.open() as file:
            _lock(file, to_hold=False)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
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
