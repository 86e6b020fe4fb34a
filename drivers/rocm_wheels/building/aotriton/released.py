"""Gives the archives of images that upstream releases the form of those that are compiled here."""

import contextlib
import posixpath
import tarfile
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from rocm_wheels.base.errors import UserError

_TOP = "aotriton/"
_IMAGES = "lib/aotriton.images/"


@contextlib.contextmanager
def as_parts(label: str, images: Mapping[str, Path], scratch: Path) -> Iterator[dict[str, Path]]:
    """Yields each processor's images as a plain tar file of a prefix. The processors of a pack share one."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        parts = {archive: Path(folder, archive.stem) for archive in images.values() if archive.suffix == ".gz"}
        for archive, part in parts.items():
            try:
                _repack(archive, part)
            except (tarfile.TarError, EOFError, zlib.error) as error:
                raise UserError(
                    f"{label}: cannot read {archive.name}: {error}. Pass --//config:aotriton_images=source."
                ) from error
        yield {processor: parts.get(archive, archive) for processor, archive in images.items()}


def _repack(archive: Path, part: Path) -> None:
    with tarfile.open(archive, encoding="utf-8") as released, tarfile.open(part, "w", encoding="utf-8") as tar:
        for member in released:
            inner = tarfile.TarInfo(_in_prefix(member.name))
            if inner.name.startswith(_IMAGES):
                inner.type, inner.size = member.type, member.size
                inner.linkname = _in_prefix(member.linkname) if member.islnk() else member.linkname
                tar.addfile(inner, released.extractfile(member) if member.isfile() else None)


def _in_prefix(name: str) -> str:
    return posixpath.normpath(name).removeprefix(_TOP)
