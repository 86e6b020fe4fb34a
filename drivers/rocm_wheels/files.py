"""File operations that stay whole when a process is killed or has a rival."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

GIB = 1 << 30


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_atomically(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_tree(path: Path) -> None:
    """Removes a folder if it exists, even where a build left parts of it read-only."""
    if not path.exists():
        return
    for parent, folders, _ in os.walk(path):
        for name in folders:
            folder = Path(parent, name)
            if not folder.is_symlink():
                folder.chmod(stat.S_IRWXU)
    shutil.rmtree(path)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Holds an exclusive lock, which the kernel releases if the process dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_locked(path: Path) -> bool:
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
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
