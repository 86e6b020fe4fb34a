"""Unpacks the archives of AMD's SDK to their places in the build environment, without running any of their code."""

import calendar
import contextlib
import gzip
import lzma
import os
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import GIB

ROCM = "opt/rocm"
SITE_PACKAGES = "opt/rocm-sdk"
MAX_FILES = 1_000_000
MAX_UNPACKED_GIB = 200

_DEVEL_TARS = ("rocm_sdk_devel/_devel.tar.xz", "rocm_sdk_devel/_devel.tar")
_WHEEL_DATA = re.compile(r"^[^/]+\.data/(purelib|platlib)/")
_COPY_BYTES = 1 << 20


class _BadArchiveError(Exception):
    pass


_FAULTS = (
    _BadArchiveError,
    EOFError,
    gzip.BadGzipFile,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    # zipfile raises these for an encrypted member or an unknown compression, and for an impossible name or date.
    RuntimeError,
    ValueError,
    # Members that contradict each other.
    FileExistsError,
    IsADirectoryError,
    NotADirectoryError,
)


class _Tree:
    """A folder that takes an archive's members. Links are made last, so no file is written through one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.symlinks: dict[Path, str] = {}
        self._files = 0
        self._bytes = 0

    def _inside(self, name: str) -> Path:
        relative = PurePosixPath(name)
        # On Windows, a name may also have a drive or backslashes.
        if relative.is_absolute() or Path(name).anchor or ".." in Path(name).parts:
            raise _BadArchiveError(f"its member {name!r} lies outside the SDK")
        return self.folder / relative

    def _place(self, name: str, size: int = 0) -> Path:
        self._files += 1
        self._bytes += size
        if self._files > MAX_FILES or self._bytes > MAX_UNPACKED_GIB * GIB:
            raise _BadArchiveError(f"it is over the limit of {MAX_FILES} files or {MAX_UNPACKED_GIB} GiB")
        path = self._inside(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def add_file(self, name: str, content: IO[bytes], *, size: int, mode: int, time: float) -> None:
        path = self._place(name, size)
        # A name may come twice, and may be a hard link by then.
        path.unlink(missing_ok=True)
        with path.open("wb") as file:
            shutil.copyfileobj(content, file, _COPY_BYTES)
        path.chmod(0o755 if mode & 0o100 else 0o644)
        os.utime(path, (time, time))

    def add_member(self, archive: tarfile.TarFile, member: tarfile.TarInfo, name: str) -> None:
        if member.isdir():
            self._place(name).mkdir(exist_ok=True)
        elif member.issym():
            self.symlinks[self._place(name)] = member.linkname
        elif member.islnk():
            original = self._inside(member.linkname)
            if original in self.symlinks:
                self.symlinks[self._place(name)] = self.symlinks[original]
            elif original.is_file():
                self._place(name).hardlink_to(original)
            else:
                raise _BadArchiveError(f"its member {name!r} is a link to the missing {member.linkname!r}")
        elif content := archive.extractfile(member):
            self.add_file(name, content, size=member.size, mode=member.mode, time=member.mtime)

    def add_tar(self, file: IO[bytes]) -> None:
        with tarfile.open(fileobj=file, mode="r:*") as archive:
            for member in archive:
                self.add_member(archive, member, member.name)

    def add_symlinks(self) -> None:
        for path, target in self.symlinks.items():
            # An absolute link names a file of the machine that made the archive.
            if target and not target.startswith("/"):
                path.symlink_to(target)


def _unpack_tarball(file: Path, tree: _Tree) -> None:
    with file.open("rb") as content:
        tree.add_tar(content)
    if not (tree.folder / "lib").is_dir():
        raise _BadArchiveError("it has no folder lib at its top, as AMD's tarballs have")


def _unpack_wheel(file: Path, tree: _Tree) -> None:
    """Also unpacks the devel wheel's inner tar, and omits the tar itself, so AMD's code sees it as expanded."""
    with zipfile.ZipFile(file) as wheel:
        members = {_WHEEL_DATA.sub("", member.filename): member for member in wheel.infolist() if not member.is_dir()}
        for name, member in members.items():
            with wheel.open(member) as content:
                if name in _DEVEL_TARS:
                    tree.add_tar(content)
                else:
                    time = calendar.timegm(member.date_time)
                    tree.add_file(name, content, size=member.file_size, mode=member.external_attr >> 16, time=time)
    if not any(tree.folder.glob("*.dist-info/RECORD")):
        raise _BadArchiveError("it has no RECORD, as every wheel has")


def _unpack_sdist(file: Path, tree: _Tree) -> None:
    """Copies the package out without running its setup.py, which only probes for GPUs to choose dependencies."""
    info = ""
    with tarfile.open(file) as archive:
        for member in archive:
            top, _, name = member.name.removeprefix("./").partition("/")
            if name.startswith("src/rocm_sdk/"):
                tree.add_member(archive, member, name.removeprefix("src/"))
            elif name == "PKG-INFO":
                info = f"{top}.dist-info"
                tree.add_member(archive, member, f"{info}/METADATA")
    if not info or not (tree.folder / "rocm_sdk/_dist_info.py").is_file():
        raise _BadArchiveError("it lacks PKG-INFO or src/rocm_sdk/_dist_info.py, so it is not AMD's `rocm` package")
    files = (path for top in ("rocm_sdk", info) for path in (tree.folder / top).rglob("*") if path.is_file())
    names = [path.relative_to(tree.folder).as_posix() for path in sorted(files)]
    record = "".join(f"{name},,\n" for name in [*names, f"{info}/RECORD"])
    (tree.folder / info / "RECORD").write_text(record, encoding="utf-8")


KINDS: dict[str, tuple[Callable[[Path, _Tree], None], str]] = {
    "sdk-sdist": (_unpack_sdist, SITE_PACKAGES),
    "sdk-tarball": (_unpack_tarball, ROCM),
    "sdk-wheel": (_unpack_wheel, SITE_PACKAGES),
}


def unpack_sdk_archive(kind: str, file: Path, folder: Path) -> None:
    unpack, place = KINDS[kind]
    tree = _Tree(folder / place)
    with _refusing_faults(file):
        unpack(file, tree)
        tree.add_symlinks()


def unpack_without_links(kind: str, file: Path, site: Path) -> dict[Path, str]:
    """Unpacks into `site` itself, and returns the targets of the symbolic links that it left out."""
    tree = _Tree(site)
    with _refusing_faults(file):
        KINDS[kind][0](file, tree)
    return tree.symlinks


@contextlib.contextmanager
def _refusing_faults(file: Path) -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        reason = " ".join(str(error).split())
        raise UserError(f"cannot unpack {file.name}: {reason}. Lock a sound copy with `rocm-wheels lock`.") from error
