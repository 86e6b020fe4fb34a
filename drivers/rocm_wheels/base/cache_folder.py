"""Tracks which entries of the cache folder are in use, and removes the others.

A process that uses an entry holds a shared lock on one byte of the .in-use file beside it. The kernel releases the lock
once that process and the children that inherited it have ended, even if they crash.
"""

import contextlib
import hashlib
import importlib.util
import os
import re
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rocm_wheels.base.files import remove_tree

UNUSED_DAYS = 30
SECONDS_IN_A_DAY = 24 * 3600


class Part(NamedTuple):
    description: str
    # ROCM_WHEELS_CACHE may name a folder that holds other things too, so nothing with another name is removed.
    own_names: str


# The subfolders of the cache whose entries are listed and removed one by one.
PARTS = {
    "answers": Part("the versions and locks that `build` chose", r"[0-9a-f]{64}"),
    "builds": Part("logs, and the trees of failed builds and of the development mode", r".*-[0-9a-f]{8}"),
    "downloads": Part("what `lock` and `build` downloaded", r"[0-9a-f]{64}|partial-\w{8}"),
    "environments": Part("wheels that `.python` targets and import checks installed", r"([0-9a-f]{8}-)?[0-9a-f]{32}"),
    "held": Part("Python files that builds only copy", r"[0-9a-f]{16}"),
    "packages": Part("unpacked packages", r"[0-9a-f]{64}(-[\w-]+)?"),
    "roots": Part("the build environments", r"[0-9a-f]{32}"),
    "rules": Part("the rules of the installed command", r"[0-9a-f]{16}"),
    "scratch": Part("temporary files", r"[0-9a-f]{16}"),
    "workspaces": Part("the Bazel workspace of `build`, with its outputs", r"[0-9a-f]{16}"),
}
_ACTION_NAME = re.compile(r"[0-9a-f]{64}")
# The disk cache of JAX's Bazel is locked as one entry, but its files expire one by one.
ACTIONS = "actions"

_IN_USE = ".in-use"
_TRIMMED = ".trimmed"
# Files that belong to the entry of the same name.
_COMPANIONS = (".lock", ".seal")
# These endings mark what is left of an entry, or is becoming it. The entry's own lock protects them.
_REMNANT = re.compile(r"(\.damaged-[0-9a-f]{8})?(\.partial)?$")
# struct flock: type, whence, start, length and process.
_RANGE = struct.Struct("hhqqi4x")

_descriptors: dict[Path, int] = {}


def use(entry: Path) -> None:
    """Protects an entry from removal while this process lives, and marks it as just used. It need not exist yet."""
    if not importlib.util.find_spec("fcntl"):
        return  # On Windows, nothing removes entries.
    entry.parent.mkdir(parents=True, exist_ok=True)
    if (folder := entry.parent.resolve()) not in _descriptors:
        _descriptors[folder] = _open_locks(folder)
        os.set_inheritable(_descriptors[folder], True)
    _lock(_descriptors[folder], entry, exclusive=False)
    with contextlib.suppress(FileNotFoundError):
        os.utime(entry)


def held_locks() -> list[int]:
    """Returns the lock descriptors, to pass to a child process that must keep the entries after this one ends."""
    return list(_descriptors.values())


def entries(folder: Path) -> list[Path]:
    """Returns a folder's entries, the most recently used first."""
    found = (it for it in folder.glob("*") if not it.name.startswith(".") and it.suffix not in _COMPANIONS)
    return sorted(found, key=last_use, reverse=True)


def unused_since(cache: Path, moment: float) -> list[Path]:
    """Returns the entries that were last used before `moment`. Some of them may still be locked."""
    return [it for part in PARTS for it in entries(cache / part) if _is_own(it, part) and last_use(it) < moment]


def _is_own(entry: Path, part: str) -> bool:
    name = _REMNANT.sub("", entry.name)
    # A user's folder that ends in a date such as -20260131 matches a build's name too, but has no lock file.
    has_lock = part != "builds" or entry.with_name(f"{name}.lock").exists()
    return bool(re.fullmatch(PARTS[part].own_names, name)) and has_lock and not entry.is_symlink()


def last_use(entry: Path) -> float:
    try:
        return entry.lstat().st_mtime
    except FileNotFoundError:
        return 0


@contextlib.contextmanager
def unless_in_use(entry: Path) -> Iterator[bool]:
    """Yields whether the entry is free. If it is, nobody can start to use it meanwhile."""
    name = entry.with_name(_REMNANT.sub("", entry.name))
    with open(_open_locks(entry.parent)) as locks, contextlib.ExitStack() as stack:
        try:
            _lock(locks.fileno(), name, exclusive=True)
            # A build step that works inside an entry holds the entry's own .lock file instead.
            if (own := name.with_name(f"{name.name}.lock")).exists():
                fcntl = importlib.import_module("fcntl")
                fcntl.flock(stack.enter_context(own.open()), fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_free = True
        except BlockingIOError:
            is_free = False
        yield is_free


def free(entry: Path) -> bool:
    """Removes an entry, unless it is in use."""
    with unless_in_use(entry) as is_free:
        if is_free:
            discard(entry)
        return is_free


def discard(entry: Path) -> None:
    """Renames the entry before deleting it, so an interrupted removal leaves nothing that looks complete."""
    partial = entry.with_name(f"{entry.name.removesuffix('.partial')}.partial")
    if entry.is_file():
        entry.unlink()
    elif entry != partial and entry.exists():
        remove_tree(partial)
        entry.rename(partial)
    remove_tree(partial)
    entry.with_name(f"{entry.name}.seal").unlink(missing_ok=True)


def put_aside(entry: Path) -> None:
    """Clears the place of a damaged entry that this process uses. Others that work inside it keep its files."""
    if _is_used_by_others(entry):
        entry.rename(entry.with_name(f"{entry.name}.damaged-{os.urandom(4).hex()}"))
    else:
        discard(entry)


def _is_used_by_others(entry: Path) -> bool:
    if not importlib.util.find_spec("fcntl"):
        return False
    fcntl = importlib.import_module("fcntl")
    found = fcntl.fcntl(_descriptors[entry.parent.resolve()], fcntl.F_OFD_GETLK, _range_of(entry, fcntl.F_WRLCK))
    return bool(_RANGE.unpack(found)[0] != fcntl.F_UNLCK)


def keep_latest(entry: Path, *, prefix: str, others: int) -> None:
    """Frees the entries beside `entry` whose names start with `prefix`, except the `others` most recently used."""
    for old in [it for it in entries(entry.parent) if it != entry and it.name.startswith(prefix)][others:]:
        with unless_in_use(old) as is_free:
            if is_free:
                discard(old)
                # The lock file is safe to delete: a process calls `use` on the entry before it takes this lock.
                old.with_name(f"{old.name}.lock").unlink(missing_ok=True)


def trim_daily(cache: Path) -> None:
    """Frees what has not been used for UNUSED_DAYS."""
    if time.time() - last_use(cache / _TRIMMED) < SECONDS_IN_A_DAY:
        return
    (cache / _TRIMMED).touch()
    before = time.time() - UNUSED_DAYS * SECONDS_IN_A_DAY
    for entry in unused_since(cache, before):
        free(entry)
    free_actions(cache, before)


def free_actions(cache: Path, before: float) -> None:
    """Removes the files of JAX's disk cache that are older than `before`. Bazel touches a file on each hit."""
    if not (cache / ACTIONS).exists():
        return
    with unless_in_use(cache / ACTIONS) as is_free:
        for file in (cache / ACTIONS).rglob("*") if is_free else ():
            if _ACTION_NAME.fullmatch(file.name) and file.is_file() and last_use(file) < before:
                file.unlink()


def _open_locks(folder: Path) -> int:
    return os.open(folder / _IN_USE, os.O_RDWR | os.O_CREAT, 0o666)


def _lock(descriptor: int, entry: Path, *, exclusive: bool) -> None:
    """Waits for a shared lock, but raises BlockingIOError if an exclusive one is not free.

    These are open file description locks, so child processes inherit them.
    """
    fcntl = importlib.import_module("fcntl")
    kind, command = (fcntl.F_WRLCK, fcntl.F_OFD_SETLK) if exclusive else (fcntl.F_RDLCK, fcntl.F_OFD_SETLKW)
    fcntl.fcntl(descriptor, command, _range_of(entry, kind))


def _range_of(entry: Path, kind: int) -> bytes:
    offset = int.from_bytes(hashlib.sha256(os.fsencode(entry.name)).digest()[:6])
    return _RANGE.pack(kind, os.SEEK_SET, offset, 1, 0)
