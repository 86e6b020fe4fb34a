"""Unpacks the files of a Debian package, running none of its scripts."""

import lzma
import os
import shutil
import tarfile
from pathlib import Path, PurePosixPath

from debian.arfile import ArError, ArFile

from rocm_wheels.base.errors import UserError

_UNUSED = ("usr/share/doc/", "usr/share/info/", "usr/share/locale/", "usr/share/man/")
_COPY_BYTES = 1 << 20


def unpack_deb(deb: Path, folder: Path) -> None:
    try:
        with deb.open("rb") as file:
            members = ArFile(fileobj=file).getmembers()
            data = next((member for member in members if member.name.startswith("data.tar")), None)
            if data is None:
                raise ArError("it has no data.tar")
            with tarfile.open(fileobj=data, mode="r:*") as archive:  # type: ignore[call-overload]
                _extract(archive, folder)
    except (ArError, tarfile.TarError, lzma.LZMAError, EOFError) as error:
        raise UserError(f"cannot unpack {deb.name}: {error}. Refresh the stack's lock.") from error


def _extract(archive: tarfile.TarFile, folder: Path) -> None:
    # Links are made last, so no file is ever written through one.
    symlinks: dict[Path, str] = {}
    for member in archive:
        path = _inside(folder, member.name)
        if f"{path.relative_to(folder)}/".startswith(_UNUSED):
            continue
        (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
        if member.issym():
            symlinks[path] = member.linkname
        elif member.islnk():
            os.link(_inside(folder, member.linkname), path)
        elif content := archive.extractfile(member):
            with path.open("wb") as file:
                shutil.copyfileobj(content, file, _COPY_BYTES)
            path.chmod(0o755 if member.mode & 0o100 else 0o644)
            os.utime(path, (member.mtime, member.mtime))
    for path, target in symlinks.items():
        path.symlink_to(target)


def _inside(folder: Path, name: str) -> Path:
    relative = PurePosixPath(name)
    if relative.is_absolute() or ".." in relative.parts:
        raise tarfile.TarError(f"its member {name!r} lies outside the package's own folder")
    return folder / relative
