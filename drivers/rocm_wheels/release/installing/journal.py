"""Applies an install to an environment as a transaction: either completely, or not at all.

Files are only ever renamed, between the environment and a work folder in it. A journal of all the moves is written
before the first and deleted after the last. So a journal that is left over means an interrupted install, which the next
run undoes.
"""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import write_atomically
from rocm_wheels.base.records import from_plain

WORK_FOLDER = ".rocm-wheels-install"
FORMAT = 1
STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


@dataclass(frozen=True)
class Changes:
    """The changes to make, in the order of these fields."""

    removed: Sequence[str]
    # Folders to remove, with their modes.
    emptied: Mapping[str, int]
    created: Sequence[str]
    # {path: the file in the work folder that goes there}
    added: Mapping[str, str]

    def with_paths(self, convert: Callable[[str], str]) -> "Changes":
        return Changes(
            list(map(convert, self.removed)),
            {convert(folder): mode for folder, mode in self.emptied.items()},
            list(map(convert, self.created)),
            {convert(path): convert(staged) for path, staged in self.added.items()},
        )


class Transaction:
    def __init__(self, prefix: Path) -> None:
        self._prefix = prefix
        self._folder = prefix / WORK_FOLDER
        self._journal = self._folder / "journal.json"
        self._run = ""

    def begin(self) -> str:
        """Returns the folder for the new files."""
        self._folder.mkdir(exist_ok=True)
        self._run = os.path.basename(tempfile.mkdtemp(dir=self._folder))
        return str(self._folder / self._run)

    def commit(self, changes: Changes) -> None:
        """Applies the changes. It ignores stop signals from its last step on, when it is too late to undo them."""
        # The paths are relative, so that a copy of the environment never acts on the original.
        relative = changes.with_paths(lambda path: path.removeprefix(f"{self._prefix}/"))
        write_atomically(self._journal, json.dumps({"format": FORMAT, "run": self._run, "changes": vars(relative)}))
        for index, path in enumerate(changes.removed):
            os.rename(path, self._saved(index))
        for folder in changes.emptied:
            os.rmdir(folder)
        for folder in changes.created:
            os.mkdir(folder)
        for path, staged in changes.added.items():
            os.rename(staged, path)
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        self._journal.unlink()

    def clean_up(self) -> bool:
        """Undoes an unfinished install and returns whether there was one. It is safe to interrupt and rerun."""
        if is_unfinished := self._journal.exists():
            try:
                self._undo(self._read())
            except OSError as error:
                raise UserError(
                    f"cannot restore {self._prefix}: {error}. Its old files are in {WORK_FOLDER} there. "
                    "Mend that, and run this command again."
                ) from error
            self._journal.unlink()
        # On NFS a library that some process has loaded cannot go yet. A later run takes it away.
        shutil.rmtree(self._folder, ignore_errors=True)
        return is_unfinished

    def _saved(self, index: int) -> str:
        return f"{self._folder}/{self._run}/old-{index}"

    def _read(self) -> Changes:
        try:
            journal = json.loads(self._journal.read_bytes())
            if journal["format"] != FORMAT:
                raise ValueError(f"its format is {journal['format']!r}, not {FORMAT}")
            self._run = journal["run"]
            changes = from_plain(Changes, journal["changes"], "changes")
        except (KeyError, TypeError, UserError, ValueError) as error:
            raise UserError(
                f"an install was cut short, and this version cannot read {self._journal}: {error}. "
                f"Run the version that wrote it, or delete {self._folder} and reinstall what is broken."
            ) from error
        return changes.with_paths(lambda path: os.path.join(self._prefix, path))

    def _undo(self, changes: Changes) -> None:
        for path, staged in changes.added.items():
            _move_back(path, staged)
        for folder in reversed(changes.created):
            # An import since then may have left a __pycache__. Any other file that someone put there stays.
            if not os.path.islink(folder):
                shutil.rmtree(f"{folder}/__pycache__", ignore_errors=True)
            with contextlib.suppress(OSError):
                os.rmdir(folder)
        for folder, mode in reversed(list(changes.emptied.items())):
            os.makedirs(folder, exist_ok=True)
            os.chmod(folder, mode)
        for index, path in enumerate(changes.removed):
            _move_back(self._saved(index), path)


def _move_back(current: str, original: str) -> None:
    if os.path.lexists(current) and not os.path.lexists(original):
        # pip may have removed the folder since.
        os.makedirs(os.path.dirname(original), exist_ok=True)
        os.rename(current, original)


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextlib.contextmanager
def transaction(prefix: Path) -> Iterator[Transaction]:
    """Waits for other installs, and first undoes one that was killed. The lock is on the folder, and leaves no file."""
    lock = os.open(prefix, os.O_RDONLY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            print(f"Waiting for another install into {prefix}.", file=sys.stderr, flush=True)
            fcntl.flock(lock, fcntl.LOCK_EX)
        current = Transaction(prefix)
        with _uninterrupted():
            if current.clean_up():
                print("Undid an earlier install that was cut short.", file=sys.stderr, flush=True)
        try:
            yield current
        finally:
            with _uninterrupted():
                current.clean_up()
    finally:
        os.close(lock)
