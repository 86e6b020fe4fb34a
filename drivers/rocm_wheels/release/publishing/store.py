"""The interface to where a site's files are kept. folder.py and s3.py implement it."""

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

    # The site as the user named it, and the URL at which pip reaches it.
    name: str
    url: str
    # Whether NAME/index.html must also be stored under the key NAME/, and whether pip gets that page at NAME/.
    has_folder_keys: bool
    serves_folders: bool

    def prepare(self) -> None:
        """Gets the store ready. It is called before the first write."""

    def read(self, key: str) -> Stored | None: ...

    def replace(self, key: str, content: bytes, old: Stored | None) -> bool:
        """Writes only if the key still holds `old`, and tells whether it did."""

    def holds(self, key: str, size: int, sha256: str) -> bool | None:
        """Tells whether a file has this content, or None if there is no file. It downloads nothing."""

    def upload(self, key: str, content: Readable, sha256: str) -> None:
        """Writes a file unconditionally, which is safe only because its key includes its hash."""

    def download(self, key: str, file: IO[bytes]) -> None: ...

    def delete(self, key: str) -> None: ...


class CheckedReader:
    """Hashes a file as it is read, and fails before the last bytes if it has changed since its audit."""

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
