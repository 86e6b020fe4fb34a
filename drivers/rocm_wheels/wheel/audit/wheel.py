"""Reads a wheel in one pass, and keeps what the checks need."""

import os
import posixpath
import re
import sys
import zipfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from rocm_wheels.wheel.audit.binaries import Linkage
from rocm_wheels.wheel.audit.code_objects import Group
from rocm_wheels.wheel.audit.copies import Copies
from rocm_wheels.wheel.audit.findings import PROVENANCE_FILE, Finding
from rocm_wheels.wheel.audit.kpack import Marker
from rocm_wheels.wheel.audit.members import IMAGES_FOLDER, Kind, belies_its_name, open_member
from rocm_wheels.wheel.audit.provenance import Provenance, read_provenance
from rocm_wheels.wheel.audit.record import RecordCheck
from rocm_wheels.wheel.audit.tally import Tally
from rocm_wheels.wheel.audit.targets import processor_of
from rocm_wheels.wheel.audit.zips import Archive, Progress, open_archive
from rocm_wheels.wheel.metadata import site_path
from rocm_wheels.wheel.reader import DistInfo
from rocm_wheels.wheel.supplied import is_rocm_library

TORCH_VERSION_FILE = "torch/version.py"
# On Linux a link says nothing, since torch's CMake package links hiprtc into extensions that never call it.
_HIPRTC = re.compile(r"hiprtc\d*\.dll", re.I)
_BINDINGS = re.compile(r"(?:^|/)_?(hiprtc|nvrtc)\.(?:[\w-]+\.)?(?:py|so|pyd)$")
_MAX_THREADS = 4
# Smaller members spend their time in Python, where threads only get in each other's way.
_MIN_BYTES_FOR_A_THREAD = 256 << 10

Result = TypeVar("Result")


@dataclass(eq=False)
class Library:
    """A row of the report: a binary, a bundle, a kpack archive, or a folder of files for one processor each."""

    name: str
    kind: Kind
    members: list[str]
    tally: Tally = field(default_factory=Tally)
    marker: Marker | None = None
    # For a kpack archive: the code of each binary in it, to be compared with that in other archives.
    packed: dict[str, "Packed"] = field(default_factory=dict)


@dataclass
class Packed:
    tally: Tally = field(default_factory=Tally)
    kernels: dict[str, list[str]] = field(default_factory=dict)


@dataclass(eq=False)
class ScannedWheel:
    """What one pass over a wheel found. The file is closed by then."""

    info: DistInfo
    size: int = 0
    libraries: list[Library] = field(default_factory=list)
    linkages: dict[str, Linkage] = field(default_factory=dict)
    # Members that are named as libraries or as GPU code, and are neither.
    false_libraries: list[str] = field(default_factory=list)
    provenance: Provenance = field(default_factory=Provenance)
    torch_version_file: bytes = b""
    # The findings that were made while reading, such as wrong hashes in RECORD.
    findings: list[Finding] = field(default_factory=list)

    @property
    def links_rocm(self) -> bool:
        return any(is_rocm_library(name) for linkage in self.linkages.values() for name in linkage.needed)

    @property
    def uses_hiprtc(self) -> bool:
        """Whether it compiles kernels at run time. Bundled ROCm libraries that use hiprtc do not count."""
        # Bindings that dlopen hiprtc can be recognised only by their file names. CuPy's are called nvrtc.
        bindings = {
            match[1] for member in self.info.members if "rtc." in member and (match := _BINDINGS.search(member))
        }
        return (
            "hiprtc" in bindings
            or bool(bindings and self.links_rocm)
            or any(
                linkage.uses_hiprtc or any(map(_HIPRTC.match, linkage.needed))
                for member, linkage in self.linkages.items()
                if not is_rocm_library(posixpath.basename(member))
            )
        )


def read_outline(path: Path, name: str) -> ScannedWheel:
    """Reads only the list of members and the metadata."""
    with open_archive(path, name) as archive:
        return ScannedWheel(archive.dist_info())


def read_wheel(path: Path, name: str, progress: Progress | None = None) -> ScannedWheel:
    """`progress` is told of compressed bytes as they are read. Raises UnreadableError."""
    with open_archive(path, name) as archive:
        archive.check_layout()
        wheel = ScannedWheel(archive.dist_info(), archive.data.size)
        record = RecordCheck(archive, wheel.info)
        copies = Copies(wheel.info.members)
        is_abi3 = any(tag.abi.startswith("abi3") for tag in wheel.info.tags)

        def read(member: zipfile.ZipInfo) -> Library | None:
            chunks = record.checked(member, archive.chunks(member, progress))
            opened = open_member(member, chunks, archive.data.budget, with_python_symbols=is_abi3)
            with archive.blaming(member), opened as content:
                if content.binary:
                    wheel.linkages[member.filename] = content.binary.linkage
                    copies.add(member, content.binary)
                elif belies_its_name(member.filename, content):
                    wheel.false_libraries.append(member.filename)
                return _library(member.filename, content.kind, content.groups, content.marker) if content.kind else None

        wheel.libraries = _as_rows(filter(None, for_each_member(archive, read)))
        wheel.linkages = dict(sorted(wheel.linkages.items()))
        _add_forwarders(wheel)
        wheel.findings = [*record.findings(), *archive.irregularities(), *copies.findings()]
        if member := wheel.info.files.get(PROVENANCE_FILE):
            wheel.provenance = read_provenance(archive.read(member), member.filename)
        for member in archive.members:
            if member.filename == TORCH_VERSION_FILE:
                wheel.torch_version_file = archive.read(member)[: 1 << 16]
        return wheel


def _add_forwarders(wheel: ScannedWheel) -> None:
    """Counts each forwarder, a library that only loads another, as a member of that library's row."""
    rows = {site_path(row.name): row for row in wheel.libraries}
    for member, linkage in wheel.linkages.items():
        if linkage.forwards_to and (row := rows.get(path_from(member, linkage.forwards_to))):
            row.members.append(member)


def path_from(member: str, path: str) -> str:
    """Returns the place in site-packages of a path that starts at a member's folder."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(site_path(member)), path))


def for_each_member(archive: Archive, read: Callable[[zipfile.ZipInfo], Result]) -> Iterator[Result]:
    """Reads large members in threads, which run in parallel since inflating and hashing release the GIL."""
    large = [member for member in archive.members if member.file_size >= _MIN_BYTES_FOR_A_THREAD]
    with ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1)) as pool:
        try:
            results = pool.map(read, sorted(large, key=lambda member: -member.file_size))
            yield from (read(member) for member in archive.members if member.file_size < _MIN_BYTES_FOR_A_THREAD)
            yield from results
        except BaseException:
            archive.data.budget.cancel()
            pool.shutdown(cancel_futures=True)
            raise


def _library(member: str, kind: Kind, groups: Iterable[Group], marker: Marker | None) -> Library | None:
    library = Library(member, kind, [member], marker=marker)
    for group in groups:
        library.tally.add_group(group)
        if kind == Kind.KPACK:
            packed = library.packed.setdefault(group.owner, Packed())
            packed.tally.add_group(group)
            for code in group.objects:
                packed.kernels.setdefault(code.target, []).extend(map(sys.intern, code.kernels))
    if kind == Kind.FILES and len(set(map(processor_of, library.tally.targets))) > 1:
        library.kind = Kind.LIBRARY
    if library.kind != Kind.LIBRARY:
        # Such kernels are written or tuned for one processor, so their names differ by design.
        library.tally.shares.clear()
    return library if library.tally.targets or library.tally.wrong_labels or marker else None


def _as_rows(libraries: Iterable[Library]) -> list[Library]:
    """Merges the files that each hold one processor's code into a row per folder, as they cover the GPUs together."""
    rows: dict[tuple[str, Kind], Library] = {}
    for library in libraries:
        name = library.name
        if library.kind == Kind.IMAGES and IMAGES_FOLDER in name:
            name = name.partition(IMAGES_FOLDER)[0] + IMAGES_FOLDER + "*"
        elif library.kind in (Kind.FILES, Kind.IMAGES):
            name = posixpath.join(re.sub(r"gfx[\w:+-]+", "gfx*", posixpath.dirname(name)), "*")
        row = rows.setdefault((name, library.kind), library)
        if row is not library:
            row.name = name
            row.members += library.members
            row.tally.add_amounts(library.tally)
    return sorted(rows.values(), key=lambda row: row.name)
