"""Fails a build that did more with a placeholder than copy it, since its result could then be wrong.

Copying a file opens it once. So the wheel must hold at least as many unchanged copies of a placeholder as there were
openings. inotify counts the openings of the placeholder itself, by any program, and copies.c those of its copies.
"""

import contextlib
import ctypes
import os
import posixpath
import select
import struct
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

from rocm_wheels.base.errors import UserError, first_few, printable
from rocm_wheels.building.placeholders.text import MARK, placeholder

# struct inotify_event, up to its name.
_EVENT = struct.Struct("iIII")
# IN_OPEN and IN_MOVED_FROM count as openings, since a moved file is no longer watched. Then IN_Q_OVERFLOW.
_OPENED, _OVERFLOW = 0x20 | 0x40, 0x4000
# inotify merges equal events that follow each other. Watching for closes too keeps two openings apart.
_CLOSED = 0x08 | 0x10
_READ_BYTES = 1 << 16
# Larger members are libraries, which would take long to search after each edit.
_MAX_SEARCHED_BYTES = 1 << 20


class MisuseError(UserError):
    """A step did more with a placeholder than copy it."""


@contextlib.contextmanager
def noting_openings(tree: Path, names: Sequence[str], journal: Path) -> Iterator[None]:
    """Logs each opening of a placeholder to `journal` at once, so that the log survives a build that is killed."""
    if not names:
        yield
        return
    libc = ctypes.CDLL(None, use_errno=True)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, events := _checked(libc.inotify_init1(os.O_CLOEXEC)))
        folders = {
            _checked(libc.inotify_add_watch(events, bytes(tree / folder), _OPENED | _CLOSED)): folder
            for folder in set(map(posixpath.dirname, names))
        }
        stopped, stop = os.pipe()
        stack.callback(os.close, stopped)
        file = stack.enter_context(journal.open("ab", buffering=0))
        reader = stack.enter_context(ThreadPoolExecutor(1)).submit(_note, events, stopped, folders, set(names), file)
        try:
            yield
        finally:
            os.close(stop)
        reader.result()


def _checked(result: int) -> int:
    if result < 0:
        raise _cannot_watch(os.strerror(ctypes.get_errno()))
    return result


def _cannot_watch(reason: str) -> UserError:
    return UserError(
        f"cannot see which files the build opens: {reason}. Raise the limits in /proc/sys/fs/inotify, "
        "or build with --//config:placeholders=false."
    )


def _note(events: int, stopped: int, folders: Mapping[int, str], names: set[str], journal: IO[bytes]) -> None:
    with select.epoll() as poll:
        poll.register(events, select.EPOLLIN)
        poll.register(stopped, select.EPOLLIN)
        while events in dict(poll.poll()):
            batch, position = os.read(events, _READ_BYTES), 0
            while position < len(batch):
                watch, kind, _, size = _EVENT.unpack_from(batch, position)
                position += _EVENT.size + size
                if kind & _OVERFLOW:
                    raise _cannot_watch("there were too many at once")
                name = posixpath.join(folders[watch], os.fsdecode(batch[position - size : position].rstrip(b"\0")))
                if kind & _OPENED and name in names:
                    journal.write(os.fsencode(name) + b"\0")


def openings(journal: Path, names: Sequence[str]) -> Counter[str]:
    """Returns how many copies of each placeholder the openings would have made."""
    notes = Counter(os.fsdecode(journal.read_bytes()).split("\0")[:-1] if journal.exists() else [])
    by_content = {placeholder(name).decode(): name for name in names}
    with_copies: Counter[str] = Counter()
    for note, times in notes.items():
        if note.startswith("/") and (name := by_content.get(note.partition(" ")[2])):
            # Opening each file once only moves one copy along a chain. Each further opening makes another copy.
            with_copies[name] = with_copies.get(name, 1) + times - 1
    return with_copies | Counter({name: notes[name] for name in names})


def refuse_misuse(subject: str, names: Sequence[str], journal: Path, wheel: Path | None = None) -> None:
    """Each opening needs an unchanged copy in the wheel, and no other member may hold a placeholder's text."""
    by_content = {placeholder(name): name for name in names}
    marked = _marked_members(subject, wheel) if wheel and names else {}
    copies = Counter(by_content[content] for content in marked.values() if content in by_content)
    if misused := openings(journal, names) - copies:
        raise MisuseError(f"{subject} read or changed {listed(misused)}{MARK}")
    if made := [member for member, content in marked.items() if content not in by_content]:
        raise MisuseError(f"{subject} made {listed(made)} from a file{MARK}")


def _marked_members(subject: str, wheel: Path) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            small = (member for member in archive.infolist() if member.file_size <= _MAX_SEARCHED_BYTES)
            return {it.filename: content for it in small if MARK.encode() in (content := archive.read(it))}
    except (EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{subject} left a damaged wheel: {printable(str(error))}. Correct its back end.") from error


def listed(names: Iterable[str]) -> str:
    return first_few(sorted(names))
