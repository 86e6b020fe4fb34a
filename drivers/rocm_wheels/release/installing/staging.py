"""Unpacks into a work folder those files of a wheel that differ from what the environment already has."""

import hashlib
import io
import os
import shlex
import stat
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import BinaryIO

import installer
from installer.destinations import WheelDestination
from installer.records import Hash, RecordEntry
from installer.scripts import Script
from installer.utils import Scheme, construct_record_file, copyfileobj_with_hashing, fix_shebang

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.release.installing.environment import Environment
from rocm_wheels.release.installing.wheels import Installable, refusing_faults
from rocm_wheels.wheel.reader import record_digest

_CHUNK_BYTES = 1 << 18
_METADATA = {"INSTALLER": b"rocm-wheels\n", "REQUESTED": b""}


@dataclass(frozen=True)
class _Content:
    algorithm: str
    digest: str
    size: int
    is_executable: bool


class Stage:
    """The files that the environment is to hold, by their paths in it."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._count = 0
        self.owners: dict[str, tuple[Installable, str]] = {}
        # For each file that must change, where its new content waits in the work folder.
        self.waiting: dict[str, str] = {}

    def add_wheel(self, wheel: Installable, environment: Environment) -> bool:
        """Stages a wheel's files, and returns whether any of them differs from the environment's."""
        before = len(self.waiting)
        with refusing_faults(wheel.file_name):
            installer.install(wheel.source, _Destination(self, wheel, environment), _METADATA)
        return len(self.waiting) > before

    def add_file(
        self, target: str, stream: BinaryIO, algorithm: str = "sha256", is_executable: bool = False
    ) -> _Content:
        self._count += 1
        path = f"{self._folder}/{self._count}"
        mode = 0o777 if is_executable else 0o666
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            digest, size = copyfileobj_with_hashing(stream, file, algorithm)
        self.waiting[target] = path
        return _Content(algorithm, digest, size, is_executable)


def _is_at(path: str, content: _Content, crc: int | None = None) -> bool:
    """Compares a file by content, as size and time can miss an edit. The zip's CRC guards against a stale RECORD."""
    try:
        status = os.lstat(path)
        looks = (stat.S_ISREG(status.st_mode), status.st_size, bool(status.st_mode & stat.S_IXUSR))
        if looks != (True, content.size, content.is_executable):
            return False
        hasher, checksum = hashlib.new(content.algorithm), 0
        with open(path, "rb", buffering=0) as file:
            while chunk := file.read(_CHUNK_BYTES):
                hasher.update(chunk)
                checksum = zlib.crc32(chunk, checksum)
    except OSError:
        return False
    return crc in (None, checksum) and record_digest(hasher.digest()) == content.digest


class _Destination(WheelDestination):
    def __init__(self, stage: Stage, wheel: Installable, environment: Environment) -> None:
        self._stage = stage
        self._wheel = wheel
        self._python = environment.python
        self._schemes = {**environment.schemes, "headers": f"{environment.schemes['headers']}/{wheel.project}"}

    def write_script(
        self, name: str, module: str, attr: str, section: "installer.scripts.ScriptSection"
    ) -> RecordEntry:
        name, text = Script(name, module, attr, section).generate(self._python, "posix")
        return self._write_generated(Scheme("scripts"), name, text, is_executable=True)

    def write_file(
        self, scheme: Scheme, path: str | os.PathLike[str], stream: BinaryIO, is_executable: bool
    ) -> RecordEntry:
        path = os.fspath(path)
        member = getattr(stream, "name", "")
        if not (recorded := self._wheel.hashes.get(member)):
            return self._write_generated(scheme, path, stream.read(), is_executable)
        target = self._target(scheme, path)
        info = self._wheel.archive.getinfo(member)
        algorithm, _, digest = recorded.partition("=")
        content = _Content(algorithm, digest, info.file_size, is_executable)
        if scheme == "scripts":
            with fix_shebang(stream, _shebang(self._python)) as script:
                return self._write_generated(scheme, path, script.read(), is_executable=True)
        is_there = _is_at(target, content, info.CRC)
        if not is_there and self._stage.add_file(target, stream, content.algorithm, is_executable) != content:
            raise ValueError(f"{member} does not have the hash that its RECORD gives")
        return self._claim(target, path, content)

    def finalize_installation(
        self, scheme: Scheme, record_file_path: str, records: Iterable[tuple[Scheme, RecordEntry]]
    ) -> None:
        root = self._schemes[scheme]
        prefixes = {name: os.path.relpath(path, root) + "/" for name, path in self._schemes.items() if path != root}
        with construct_record_file(records, prefixes.get) as stream:
            self._write_generated(scheme, record_file_path, stream.read(), is_executable=False)

    def _write_generated(self, scheme: Scheme, path: str, text: bytes, is_executable: bool) -> RecordEntry:
        target = self._target(scheme, path)
        content = self._stage.add_file(target, io.BytesIO(text), is_executable=is_executable)
        if _is_at(target, content):
            del self._stage.waiting[target]
        return self._claim(target, path, content)

    def _target(self, scheme: Scheme, path: str) -> str:
        if os.path.isabs(path) or ".." in path.split("/"):
            raise ValueError(f"{path} would lie outside the environment")
        return os.path.normpath(f"{self._schemes[scheme]}/{path}")

    def _claim(self, target: str, path: str, content: _Content) -> RecordEntry:
        other, digest = self._stage.owners.setdefault(target, (self._wheel, content.digest))
        if other is not self._wheel and digest != content.digest:
            raise UserError(f"{other} and {self._wheel} hold different files {printable(path)}. Drop it from one.")
        return RecordEntry(path, Hash(content.algorithm, content.digest), content.size)


def _shebang(python: str) -> str:
    """The kernel splits a #! line at a space, and cuts a long one, so such a path goes to the shell.

    To Python, a line that starts with a form feed and # is a comment, which leaves a docstring in first place.
    To the shell, those two characters are a command that does not exist.
    """
    if " " in python or len(os.fsencode(python)) > 124:
        return f'/bin/sh\n\f# 2>/dev/null || exec {shlex.quote(python)} "$0" "$@"'
    return python
