"""Merges AOTriton's library and each GPU processor's kernel images into one install prefix."""

import io
import os
import posixpath
import re
import tarfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from rocm_wheels.base.aotriton_images import missing_images
from rocm_wheels.base.errors import UserError
from rocm_wheels.building.aotriton.images import CannotJoin, join_files
from rocm_wheels.building.aotriton.released import as_parts
from rocm_wheels.sandbox import layout

_LIBRARY = re.compile(r"lib/(libaotriton\w*_v2\.so|aotriton\w*_v2\.dll)")
_LIBRARY_PART = "the library"
# Each thread needs about 100 MiB to compress, and keeps all the copies of one file in memory.
_MAX_THREADS = 4


@dataclass(frozen=True)
class MergeRequest:
    label: str
    library: Path
    # The archive of images for each processor. On Windows, they are all the one archive that was built on Linux.
    images: Mapping[str, Path]


@dataclass(frozen=True)
class _Copy:
    part: str
    archive: Path
    member: tarfile.TarInfo
    # The member that holds the bytes: `member` itself, or its target if it is a link.
    content: tarfile.TarInfo

    def read(self) -> bytes:
        with self.archive.open("rb") as file:
            file.seek(self.content.offset_data)
            return file.read(self.content.size)


def merge_prefix(request: MergeRequest, folder: Path, archive: Path) -> None:
    """The archive keeps symbolic links. The folder has copies, since not every Bazel cache keeps links."""
    library = _read_part(request.label, _LIBRARY_PART, request.library)
    if not any(_LIBRARY.fullmatch(name) for name in library):
        raise UserError(
            f"{request.label}: the library's build left no lib/libaotriton_v2.so or lib/aotriton_v2.dll. "
            "Do `cmake_args` turn it off?"
        )
    if not request.images:
        raise UserError(f"{request.label}: no GPU target has images. Add one that AOTriton serves to --//config:gfx.")
    with as_parts(request.label, request.images, archive.parent) as images:
        files = image_files(request.label, images)
        for name, copy in library.items():
            files.setdefault(name, []).insert(0, copy)
        write_files(request.label, files, folder, archive, first={})


def write_files(
    label: str, files: Mapping[str, Sequence[_Copy]], folder: Path, archive: Path, first: Mapping[str, bytes]
) -> None:
    """Writes the merged files to `folder` and to `archive`. The members in `first` go only into the archive."""

    def write(name: str) -> None:
        copies = files[name]
        try:
            content = join_files(name, [copy.read() for copy in copies])
        except CannotJoin as error:
            raise UserError(
                f"{label}: {' and '.join(copy.part for copy in copies)} each have {name}, and {error}. "
                "Build them from one source with one Triton, or keep one of them in --//config:gfx."
            ) from error
        (path := _on_disk(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(_mode(copies[0].content))

    with ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1)) as pool:
        list(pool.map(write, files))
    _pack(files, folder, archive, first)


def image_files(label: str, images: Mapping[str, Path]) -> dict[str, list[_Copy]]:
    parts: dict[Path, dict[str, _Copy]] = {}
    for processor, archive in sorted(images.items()):
        if archive not in parts:
            parts[archive] = _read_part(label, processor, archive)
        if missing_images(parts[archive], [processor]):
            raise UserError(
                f"{label}: the build for {processor} left no images for it in lib/aotriton.images. "
                "Do `cmake_args` turn them off? If not, leave it out of --//config:gfx."
            )
    files = defaultdict(list)
    for part in parts.values():
        for name, copy in part.items():
            files[name].append(copy)
    return dict(files)


def _read_part(label: str, part: str, archive: Path) -> dict[str, _Copy]:
    try:
        with tarfile.open(archive, "r:", encoding="utf-8") as tar:
            members = {posixpath.normpath(member.name): member for member in tar if not member.isdir()}
    except tarfile.TarError as error:
        raise UserError(f"{label}: cannot read {archive}, the build for {part}: {error}. Build it again.") from error
    copies = {}
    for name, member in members.items():
        content = _follow_links(name, members)
        if content is None or name.startswith(("/", "../")):
            raise UserError(f"{label}: {name}, from {part}, is no file inside the prefix. Do `cmake_args` move it?")
        copies[name] = _Copy(part, archive, member, content)
    return copies


def _follow_links(name: str, members: Mapping[str, tarfile.TarInfo]) -> tarfile.TarInfo | None:
    seen = set()
    while name in members and name not in seen:
        seen.add(name)
        member = members[name]
        if member.isfile():
            return member
        name = posixpath.normpath(PurePosixPath(name).parent / member.linkname if member.issym() else member.linkname)
    return None


def _on_disk(folder: Path, name: str) -> Path:
    # Images' names are not ASCII, and the library opens them as UTF-8 whatever the locale.
    return folder / os.fsdecode(name.encode("utf-8", "surrogateescape"))


def _mode(member: tarfile.TarInfo) -> int:
    return 0o755 if member.mode & 0o100 else 0o644


def _pack(files: Mapping[str, Sequence[_Copy]], folder: Path, archive: Path, extras: Mapping[str, bytes]) -> None:
    with tarfile.open(archive, "w", encoding="utf-8") as tar:
        for name, content in extras.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(member, io.BytesIO(content))
        for name, (first, *_) in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.mtime, member.mode = layout.FIXED_TIME, _mode(first.content)
            if first.member.issym():
                member.type, member.linkname = tarfile.SYMTYPE, first.member.linkname
                tar.addfile(member)
            else:
                member.size = (path := _on_disk(folder, name)).stat().st_size
                with path.open("rb") as file:
                    tar.addfile(member, file)
