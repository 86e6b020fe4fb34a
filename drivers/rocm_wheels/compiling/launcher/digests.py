"""Remembers the digests of files for the length of a build's command, since its compiles read the same headers."""

import contextlib
import functools
import hashlib
import marshal
import os
import stat
import time

from rocm_wheels.compiling.launcher.process import SCRATCH

_FILE = f"{SCRATCH}/digests"
# A file that changed more recently could change again within one tick of its file system's clock.
_SETTLED_NS = 2 * 10**9
# Fewer are hashed again sooner than the table is written.
_WORTH_SAVING = 50

_Table = dict[str, tuple[int, int, int, int, str]]
_learnt: _Table = {}


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:40]


def file_digest(path: str) -> str | None:
    """Returns None for a folder, a pipe or a device, which it does not open."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        return None
    version = (status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)
    if (known := _table().get(path)) and known[:4] == version:
        return known[4]
    is_settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NS
    with open(path, "rb", buffering=0) as file:
        value = digest(file.readall())
    if is_settled and status.st_size:
        _table()[path] = _learnt[path] = (*version, value)
    return value


def save_digests() -> None:
    """Of two launchers that save at once, one loses its work, and a later one does it again."""
    if len(_learnt) >= _WORTH_SAVING:
        with contextlib.suppress(OSError):
            with open(partial := f"{_FILE}.{os.urandom(8).hex()}", "wb") as file:
                file.write(marshal.dumps(_load() | _learnt))
            os.replace(partial, _FILE)
        _learnt.clear()


@functools.cache
def _table() -> _Table:
    return _load()


def _load() -> _Table:
    try:
        with open(_FILE, "rb") as file:
            table: _Table = marshal.loads(file.read())
    except FileNotFoundError:
        return {}
    return table
