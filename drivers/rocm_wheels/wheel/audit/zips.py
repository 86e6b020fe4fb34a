"""Streams the members of a zip file. zipfile reads the directory, and a faster inflate the rest."""

import contextlib
import io
import itertools
import struct
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from rocm_wheels.base.errors import printable
from rocm_wheels.wheel.audit.findings import Code, Finding, UnreadableError, listed
from rocm_wheels.wheel.audit.streams import INPUT_BYTES, fast_zlib, inflated
from rocm_wheels.wheel.reader import MAX_MEMBERS, DistInfo
from rocm_wheels.wheel.regions import MAX_TABLE_BYTES, Budget, FormatError, Region, RegionFile, exactly, reserve

MAX_WHEEL_BYTES = 64 << 30
MAGIC = b"PK\x03\x04"
# The magic, the flags, the method, the CRC, the two sizes, and the lengths of the name and the extra field.
_LOCAL_HEADER = struct.Struct("<4s2xHH4xIIIHH")
# The number of entries, in the record that ends the directory. A comment may follow it.
_END = struct.Struct("<10xH10x")
_MAX_END_BYTES = _END.size + (1 << 16)
_END_MAGIC = b"PK\x05\x06"
# What a field holds if the value is in a ZIP64 record.
_ELSEWHERE_16, _ELSEWHERE_32 = 0xFFFF, 0xFFFFFFFF
_DESCRIPTOR_SIZES = (12, 16, 20, 24)
_DIRECTORY_ENTRY = b"PK\x01\x02"
_ENCRYPTED, _HAS_DESCRIPTOR, _UTF8 = 0x1, 0x8, 0x800

Progress = Callable[[int], object]


class _DirectoryFile(RegionFile):
    def read(self, size: int | None = -1) -> bytes:
        """Counts the entries before zipfile makes an object of each."""
        content = super().read(size)
        if (count := content.count(_DIRECTORY_ENTRY)) > MAX_MEMBERS:
            raise FormatError(f"it has {count} members, over the limit of {MAX_MEMBERS}")
        return content


class Archive:
    def __init__(self, data: Region, name: str) -> None:
        self.name = name
        self.data = data
        try:
            self._directory = zipfile.ZipFile(_DirectoryFile(data, "its directory"))
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError, struct.error) as error:
            is_cut = data.peek(0, len(MAGIC)) == MAGIC
            raise FormatError(f"it is {'cut short or damaged' if is_cut else 'no zip file'} ({error})") from error
        self.members = [member for member in self._directory.infolist() if not member.filename.endswith("/")]
        # For each entry that was read, by its start: where its data ends, and whether a descriptor follows.
        self._ends: dict[int, tuple[int, bool]] = {}
        self._at_odds: list[str] = []

    def check_layout(self) -> None:
        """Refuses a zip bomb by the sizes and offsets in its directory, before anything is unpacked."""
        for member in sorted(self.members, key=lambda member: -member.file_size):
            try:
                reserve(member.file_size, self.data.budget)
            except FormatError as error:
                raise self._refusal(member, error) from error
        for member, following in itertools.pairwise(sorted(self.members, key=lambda member: member.header_offset)):
            if member.header_offset + _LOCAL_HEADER.size + member.compress_size > following.header_offset:
                raise self._refusal(member, f"it overlaps {following.filename}")

    def dist_info(self) -> DistInfo:
        try:
            return DistInfo(self.name, self.members, self.read)
        except FormatError as error:
            raise UnreadableError(printable(f"cannot read {self.name}: {error}.")) from error

    def irregularities(self) -> Iterator[Finding]:
        """Finds where the directory and the entries disagree. uv unpacks while it downloads, and refuses that."""
        entries = sorted(self._directory.infolist(), key=lambda it: it.header_offset)
        for entry in entries:
            if entry.header_offset not in self._ends:
                with self.blaming(entry):
                    self._stored(entry)
        problems = []
        if self._at_odds:
            problems.append(
                f"The zip file's directory and its headers disagree on {listed(sorted(set(self._at_odds)))}"
            )
        starts = [*(it.header_offset for it in entries), self._directory.start_dir]
        ends = [(0, False), *(self._ends[it.header_offset] for it in entries)]
        for start, (end, has_descriptor) in zip(starts, ends, strict=True):
            if start - end not in (_DESCRIPTOR_SIZES if has_descriptor else (0,)):
                problems.append(f"The zip file has bytes that its directory does not account for, at offset {end}")
                break
        comment = self._directory.comment
        tail = self.data.peek(max(self.data.size - _MAX_END_BYTES, 0), _MAX_END_BYTES)
        record = tail[tail.rfind(_END_MAGIC) :].ljust(_END.size, b"\0")
        if record[_END.size + len(comment) :].strip(b"\0"):
            problems.append("The zip file has bytes after its end")
        if (count := _END.unpack_from(record)[0]) not in (len(entries), _ELSEWHERE_16):
            problems.append(f"The zip file has {len(entries)} entries, and states {count}")
        if any(1 <= byte <= 8 for byte in comment):
            problems.append("The zip file's comment may hide another zip file")
        for problem in problems:
            yield Finding(Code.ZIP, f"{problem}, so uv refuses it. Pack it again, as `wheel pack` does.")

    @contextlib.contextmanager
    def blaming(self, member: zipfile.ZipInfo) -> Iterator[None]:
        try:
            yield
        except FormatError as error:
            raise self._refusal(member, error) from error
        except OSError as error:
            raise self._refusal(member, f"{error}. Large members need room in $TMPDIR") from error

    def chunks(self, member: zipfile.ZipInfo, progress: Progress | None = None) -> Iterator[bytes]:
        chunks = self._stored(member).chunks(INPUT_BYTES)
        if progress:
            chunks = observed(chunks, lambda chunk: progress(len(chunk)))
        if member.compress_type == zipfile.ZIP_DEFLATED:
            chunks = inflated(chunks, fast_zlib.decompressobj(-fast_zlib.MAX_WBITS))
        elif member.compress_type != zipfile.ZIP_STORED:
            raise FormatError(f"it has the compression method {member.compress_type}, and wheels use deflate")
        crc = 0
        for chunk in exactly(member.file_size, chunks):
            crc = fast_zlib.crc32(chunk, crc)
            yield chunk
        if crc != member.CRC:
            raise FormatError("it fails its CRC")

    def read(self, member: zipfile.ZipInfo) -> bytes:
        with self.blaming(member):
            if member.file_size > MAX_TABLE_BYTES:
                raise FormatError(f"it has {member.file_size} bytes, over the limit of {MAX_TABLE_BYTES >> 20} MiB")
            return b"".join(self.chunks(member))

    def _stored(self, member: zipfile.ZipInfo) -> Region:
        header = self.data.unpack(_LOCAL_HEADER, member.header_offset, "its header")
        magic, flags, method, crc, stored_size, size, name_size, extra_size = header
        start = member.header_offset + _LOCAL_HEADER.size
        name = self.data.read(start, name_size, "its name")
        encoding = "utf-8" if flags & _UTF8 or name.isascii() else "cp437"
        if magic != MAGIC or name.decode(encoding, "surrogateescape") != member.orig_filename:
            raise FormatError("its header disagrees with the zip file's directory")
        if member.flag_bits & _ENCRYPTED:
            raise FormatError("it is encrypted")
        has_descriptor = bool(flags & _HAS_DESCRIPTOR)
        agrees = has_descriptor or (
            crc == member.CRC
            and stored_size in (member.compress_size, _ELSEWHERE_32)
            and size in (member.file_size, _ELSEWHERE_32)
        )
        if not agrees or method != member.compress_type:
            self._at_odds.append(member.filename)
        start += name_size + extra_size
        self._ends[member.header_offset] = (start + member.compress_size, has_descriptor)
        return self.data.part(start, member.compress_size, "its data")

    def _refusal(self, member: zipfile.ZipInfo, reason: object) -> UnreadableError:
        return UnreadableError(printable(f"cannot read {member.filename} in {self.name}: {reason}."))


def observed(chunks: Iterable[bytes], observe: Callable[[bytes], object]) -> Iterator[bytes]:
    for chunk in chunks:
        observe(chunk)
        yield chunk


@contextlib.contextmanager
def open_archive(path: Path, name: str) -> Iterator[Archive]:
    with contextlib.ExitStack() as stack:
        try:
            # Opening a pipe would wait for ever.
            if path.exists() and not path.is_file():
                raise FormatError("it is not a regular file")
            file = stack.enter_context(path.open("rb"))
            if (size := file.seek(0, io.SEEK_END)) > MAX_WHEEL_BYTES:
                raise FormatError(f"it has {size} bytes, over the limit of {MAX_WHEEL_BYTES >> 30} GiB")
            archive = Archive(Region.of_file(file, Budget(size)), name)
        except FormatError as error:
            raise UnreadableError(printable(f"cannot read {name}: {error}. Fetch or build it again.")) from error
        except OSError as error:
            raise UnreadableError(printable(f"cannot read {path}: {error.strerror}.")) from error
        yield archive
