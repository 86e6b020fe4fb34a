"""Caches the digests of files while one build command runs, since its compiles read the same headers."""

import contextlib
import functools
import hashlib
import marshal
import os
import stat
import time

from rocm_wheels.compiling.launcher.process import SCRATCH

_FILE = f"{SCRATCH}/digests"
# A digest is kept only for a file this old. A newer one could change again and still have the same ctime.
SETTLED_NS = 2 * 10**9
# Hashing fewer files than this again is quicker than writing the table.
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
    is_settled = time.time_ns() - status.st_ctime_ns > SETTLED_NS
    with open(path, "rb", buffering=0) as file:
        value = digest(file.readall())
    if is_settled and status.st_size:
        _table()[path] = _learnt[path] = (*version, value)
    return value


def save_digests() -> None:
    """Takes no lock. If two launchers save at once, one's digests are lost and are computed again later."""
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
