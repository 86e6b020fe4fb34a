"""Detects that a folder in the store has been modified, by comparing it with a digest (its "seal") saved beside it."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from rocm_wheels.base.cache_folder import put_aside, use
from rocm_wheels.base.files import created_once, locked, write_atomically


@contextlib.contextmanager
def kept_intact(folder: Path) -> Iterator[Path | None]:
    """As created_once, but a folder in which a file has since been changed, added or removed is made anew."""
    use(folder)
    seal = folder.with_name(f"{folder.name}.seal")
    if folder.exists() and not _is_intact(folder, seal):
        with locked(folder.with_name(f"{folder.name}.lock")):
            # Another process may have mended it meanwhile.
            if folder.exists() and not _is_intact(folder, seal):
                put_aside(folder)
    with created_once(folder) as partial:
        yield partial
        if partial:
            write_atomically(seal, _digest(partial))


def _is_intact(folder: Path, seal: Path) -> bool:
    try:
        return seal.read_text(encoding="utf-8") == _digest(folder)
    except FileNotFoundError:
        return False


def _digest(folder: Path) -> str:
    """Hashes each file's name, size and mtime. Reading gigabytes of content would take longer than most steps."""
    digest = hashlib.sha256()
    pending = [os.fsencode(folder)]
    start = len(pending[0])
    while pending:
        with os.scandir(pending.pop()) as listing:
            for entry in sorted(listing, key=lambda it: it.name):
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                else:
                    status = entry.stat(follow_symlinks=False)
                    digest.update(b"%b\0%d %d\0" % (entry.path[start:], status.st_size, status.st_mtime))
    return digest.hexdigest()
