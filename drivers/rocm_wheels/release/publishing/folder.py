"""Stores a published site in a local folder."""

import contextlib
import io
import os
import shutil
import stat
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, TypeVar

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import locked, sha256_of
from rocm_wheels.release.publishing.store import Readable, Stored

_CHUNK_BYTES = 1 << 20
_TRIES_WHILE_IN_USE = 100
_SECONDS_BETWEEN_TRIES = 0.1

Result = TypeVar("Result")


class FolderStore:
    has_folder_keys = False
    serves_folders = True

    def __init__(self, folder: Path) -> None:
        self.name = str(folder)
        self.folder = folder.resolve()
        self.url = self.folder.as_uri().removesuffix("/")
        nearest = next(it for it in (self.folder, *self.folder.parents) if it.exists())
        if not nearest.is_dir() or folder.suffix.lower() == ".whl":
            raise UserError(f"{folder} cannot be the folder of an index. Name a folder, or s3://BUCKET/PREFIX.")

    def prepare(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)

    def read(self, key: str) -> Stored | None:
        try:
            return Stored(_when_free((self.folder / key).read_bytes), tag="")
        except FileNotFoundError:
            return None

    def replace(self, key: str, content: bytes, old: Stored | None) -> bool:
        with self._locked():
            if is_unchanged := self.read(key) == old:
                self._write(key, io.BytesIO(content))
        return is_unchanged

    def holds(self, key: str, size: int, sha256: str) -> bool | None:
        try:
            return sha256_of(self.folder / key) == sha256
        except FileNotFoundError:
            return None

    def upload(self, key: str, content: Readable, sha256: str) -> None:
        with self._locked():
            if not (self.folder / key).exists():
                self._write(key, content)

    def download(self, key: str, file: IO[bytes]) -> None:
        with (self.folder / key).open("rb") as stored:
            shutil.copyfileobj(stored, file, _CHUNK_BYTES)

    def delete(self, key: str) -> None:
        path = self.folder / key
        with self._locked():
            _when_free(lambda: path.unlink(missing_ok=True))
            with contextlib.suppress(OSError):
                path.parent.rmdir()

    def _locked(self) -> contextlib.AbstractContextManager[None]:
        return locked(self.folder / ".lock")

    def _write(self, key: str, content: Readable) -> None:
        """Call this with the lock held. All writers share one temporary file, so killed ones leave no pile."""
        partial, path = self.folder / ".partial", self.folder / key
        try:
            with partial.open("wb") as file:
                shutil.copyfileobj(content, file, _CHUNK_BYTES)
                file.flush()
                os.fsync(file.fileno())
            # Whoever can read the site must be able to read each page, whatever this publisher's umask is.
            mode = stat.S_IMODE(self.folder.stat().st_mode)
            partial.chmod(mode & 0o666)
            for folder in reversed([it for it in path.parents if not it.exists()]):
                folder.mkdir()
                folder.chmod(mode)
            _when_free(lambda: partial.replace(path))
        except BaseException:
            partial.unlink(missing_ok=True)
            raise


def _when_free(action: Callable[[], Result]) -> Result:
    """Windows refuses to replace or delete a file while a reader has it open, and to open it meanwhile."""
    for _ in range(_TRIES_WHILE_IN_USE if os.name == "nt" else 0):
        with contextlib.suppress(PermissionError):
            return action()
        time.sleep(_SECONDS_BETWEEN_TRIES)
    return action()
