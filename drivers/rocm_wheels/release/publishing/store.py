"""What publishing needs of a place that keeps files."""

import hashlib
from dataclasses import dataclass
from typing import IO, Protocol

from rocm_wheels.base.errors import UserError


@dataclass(frozen=True)
class Stored:
    content: bytes
    # Changes whenever the content does.
    tag: str


class Readable(Protocol):
    def read(self, size: int = -1, /) -> bytes: ...


class Store(Protocol):
    """Keys are paths with slashes. A reader sees each write wholly or not at all."""

    # As the user named it, and as pip would.
    name: str
    url: str
    # Whether a page must also be kept under its folder's own key, and whether pip gets it at the folder's URL.
    has_folder_keys: bool
    serves_folders: bool

    def prepare(self) -> None:
        """Precedes the first write."""

    def read(self, key: str) -> Stored | None: ...

    def replace(self, key: str, content: bytes, old: Stored | None) -> bool:
        """Writes only if the key still holds `old`, and tells whether it did."""

    def holds(self, key: str, size: int, sha256: str) -> bool | None:
        """Tells whether a file has this content, or None if there is no file. It downloads nothing."""

    def upload(self, key: str, content: Readable, sha256: str) -> None:
        """For a key that follows from the content."""

    def download(self, key: str, file: IO[bytes]) -> None: ...

    def delete(self, key: str) -> None: ...


class CheckedReader:
    """Fails before it gives out the last bytes of a file that is no longer the one that was audited."""

    def __init__(self, file: IO[bytes], size: int, sha256: str) -> None:
        self._file = file
        self._left = size
        self._sha256 = sha256
        self._digest = hashlib.sha256()

    def read(self, size: int = -1, /) -> bytes:
        wanted = self._left if size < 0 else min(size, self._left)
        self._digest.update(chunk := self._file.read(wanted))
        self._left -= wanted
        if len(chunk) < wanted or (not self._left and self._digest.hexdigest() != self._sha256):
            raise UserError(f"{self._file.name} changed after its audit. Let its build end, and publish again.")
        return chunk
