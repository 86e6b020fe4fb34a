"""Downloads files into the cache folder, under their hashes, where Bazel's fetch looks first."""

import contextlib
import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from rocm_wheels.base.cache_folder import use
from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import GIB, sha256_of
from rocm_wheels.base.host import Host
from rocm_wheels.base.web import Client, shown
from rocm_wheels.stacks.locking.index import Link, local_path

MAX_DOWNLOAD_BYTES = 64 * GIB

# For each kind of download that a source's build would make: the variable that overrides its base URL, and the default.
_BASES = {
    "aotriton": ("ROCM_WHEELS_AOTRITON_BASE", "https://github.com/ROCm/aotriton/releases/download"),
    "llvm": ("ROCM_WHEELS_LLVM_BASE", "https://oaitriton.blob.core.windows.net/public/llvm-builds"),
    "json": ("ROCM_WHEELS_JSON_BASE", "https://github.com/nlohmann/json/releases/download"),
}


def base_of(kind: str) -> tuple[str, str]:
    """Returns the variable for a kind of download, and the base that is in force."""
    variable, default = _BASES[kind]
    return variable, os.environ.get(variable, "").strip() or default


def downloads_folder(host: Host) -> Path:
    return host.cache / "downloads"


@contextlib.contextmanager
def scratch_in_downloads(host: Host) -> Iterator[Path]:
    """Yields a temporary folder, from which a file can be renamed into the downloads."""
    (folder := downloads_folder(host)).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="partial-", dir=folder) as scratch:
        use(Path(scratch))
        yield Path(scratch)


class Downloads:
    def __init__(self, client: Client, host: Host) -> None:
        self._client = client
        self._host = host
        self._done: dict[Link, Path] = {}

    def get(self, link: Link) -> Path:
        """Returns the file, whose name is the SHA-256 computed here."""
        if link not in self._done:
            self._done[link] = self._kept(link.sha256) or self._download(link)
            use(self._done[link])
        return self._done[link]

    def size(self, link: Link) -> int:
        """Returns a file's size in bytes without reading it, or 0 if its server does not say."""
        if (path := local_path(link.url)) and path.is_file():
            return path.stat().st_size
        with self._client.open(link.url) as response:
            return int(response.length or 0)

    def _kept(self, sha256: str) -> Path | None:
        path = downloads_folder(self._host) / sha256
        return path if re.fullmatch("[0-9a-f]{64}", sha256) and path.is_file() and sha256_of(path) == sha256 else None

    def _download(self, link: Link) -> Path:
        with scratch_in_downloads(self._host) as scratch:
            partial = scratch / "file"
            source = local_path(link.url)
            sha256 = _copy(source, partial) if source else self._stream(link, partial)
            if link.sha256 and link.sha256 != sha256:
                raise UserError(
                    f"{shown(link.url)} has the SHA-256 {sha256}, but its publisher says {link.sha256}. "
                    "Try again, or use another copy."
                )
            return partial.replace(downloads_folder(self._host) / sha256)

    def _stream(self, link: Link, partial: Path) -> str:
        digest = hashlib.sha256()
        with self._client.open(link.url) as response, partial.open("wb") as file:
            expected = response.length
            size = f" ({expected / (1 << 20):.1f} MiB)" if expected else ""
            print(f"Downloading {link.name}{size}", file=sys.stderr)
            self._host.require_disk(expected or 0, link.name)
            while chunk := response.read(1 << 20):
                digest.update(chunk)
                file.write(chunk)
                if file.tell() > MAX_DOWNLOAD_BYTES:
                    raise UserError(f"{link.name} is over the limit of {MAX_DOWNLOAD_BYTES // GIB} GiB.")
            # http.client takes a connection that closes early for the end of the file.
            if expected not in (None, file.tell()):
                raise UserError(f"{shown(link.url)} ended after {file.tell()} of {expected} bytes. Try again.")
        return digest.hexdigest()


def _copy(source: Path, partial: Path) -> str:
    if not source.is_file():
        raise UserError(f"there is no file at {source}. Check the path.")
    with contextlib.suppress(OSError):
        partial.hardlink_to(source.resolve())
    if not partial.exists():
        shutil.copyfile(source, partial)
    return sha256_of(partial)
