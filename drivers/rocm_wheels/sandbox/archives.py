"""Unpacks the archives that a build is given, and packs the trees that it leaves."""

import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

from rocm_wheels.base.errors import UserError
from rocm_wheels.sandbox import layout

MAX_ARCHIVE_MEMBERS = 1_000_000
MAX_ARCHIVE_BYTES = 32 << 30

# An archive with just one of these at its top is an install prefix, which has no wrapping folder.
_PREFIX_FOLDERS = ("bin", "include", "lib")
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, EOFError, lzma.LZMAError, zlib.error)

Filter = Callable[[tarfile.TarInfo, str], tarfile.TarInfo | None] | Literal["data"]


def unpack(archive: Path, tree: Path, tar_filter: Filter = "data") -> None:
    try:
        if archive.suffix == ".zip":
            _unpack_zip(archive, tree)
        else:
            _unpack_tar(archive, tree, tar_filter)
    except _DAMAGE as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise UserError(
            f"cannot unpack {archive.name}: {reason}. Give a tar archive whose members and links stay inside it."
        ) from error


def unpack_together(archives: Iterable[Path], tree: Path) -> None:
    """Unpacks the first archive without its wrapping folder, and the later ones on top of it."""
    for number, archive in enumerate(archives):
        unpack(archive, tree)
        if number == 0:
            drop_wrapping_folder(tree)


def _unpack_tar(archive: Path, tree: Path, tar_filter: Filter) -> None:
    with tarfile.open(archive) as tar:
        size = 0
        for count, member in enumerate(tar, 1):
            size += member.size
            _check_limits(count, size)
            tar.extract(member, tree, filter=tar_filter)


def _unpack_zip(archive: Path, tree: Path) -> None:
    with zipfile.ZipFile(archive) as file:
        members = file.infolist()
        _check_limits(len(members), sum(member.file_size for member in members))
        file.extractall(tree)


def _check_limits(members: int, size: int) -> None:
    if members > MAX_ARCHIVE_MEMBERS or size > MAX_ARCHIVE_BYTES:
        raise tarfile.TarError(f"it is over {MAX_ARCHIVE_MEMBERS} members or {MAX_ARCHIVE_BYTES >> 30} GiB")


def drop_wrapping_folder(tree: Path) -> None:
    match list(tree.iterdir()):
        case [only] if only.is_dir() and not only.is_symlink() and only.name not in _PREFIX_FOLDERS:
            content = only.rename(tree.with_name(f"{tree.name}.content"))
            tree.rmdir()
            content.rename(tree)


def pack(tree: Path, output: Path) -> None:
    """Writes the same bytes for the same tree, so the steps that follow stay cached."""

    def normalised(member: tarfile.TarInfo) -> tarfile.TarInfo:
        mode = 0o755 if member.mode & 0o100 else 0o644
        return member.replace(mtime=layout.FIXED_TIME, mode=mode, uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(output, "w") as tar:
        tar.add(tree, ".", filter=normalised)
