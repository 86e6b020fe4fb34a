"""Finds the tables that the dynamic loader reads in an ELF file. pyelftools would take seconds on torch's symbols."""

import contextlib
import mmap
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile

from rocm_wheels.base.errors import UserError, printable

DT_STRTAB, DT_SYMTAB = 5, 6
DT_VERSYM, DT_VERDEF, DT_VERNEED, DT_VERNEEDNUM = 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE, 0x6FFFFFFF
# The version number of a symbol that has no version, and the bits of an entry that hold the number.
UNVERSIONED, VERSION_NUMBER = 1, 0x7FFF

_PT_LOAD, _PT_DYNAMIC, _SHT_DYNSYM = 1, 2, 11

# Of an Elf64_Ehdr: where the segments' and the sections' headers start, and how many there are of each.
_HEADER = struct.Struct("<32xQQ8xH2xH2x")
# Of an Elf64_Phdr: the type, the offset, the address and the size in the file.
_SEGMENT = struct.Struct("<I4xQQ8xQ16x")
# Of an Elf64_Shdr: the type and the size.
_SECTION = struct.Struct("<4xI24xQ24x")
DYNAMIC = struct.Struct("<qQ")
# Elf64_Verneed: the format, the count of versions, the library, and the distances to its versions and to the next.
VERNEED = struct.Struct("<HHIII")
# Elf64_Vernaux: the hash and the flags, the version's number, its name, and the distance to the next.
VERNAUX = struct.Struct("<6sHII")
# Of an Elf64_Verdef: the version's number, and the distances to its name and to the next.
_VERDEF = struct.Struct("<4xH6xII")
# Of an Elf64_Sym: the name, the binding and type, the section, and the size.
_SYMBOL = struct.Struct("<IBxH8xQ")

# pyelftools trusts the links between sections, so a damaged file can make it raise any of these.
DAMAGE = (ELFError, struct.error, AssertionError, AttributeError, LookupError, OverflowError, TypeError, ValueError)


@dataclass(frozen=True)
class NeededVersion:
    hash_and_flags: bytes
    number: int
    name_offset: int


@dataclass(frozen=True)
class VersionedLibrary:
    name_offset: int
    versions: Sequence[NeededVersion]


class Section(NamedTuple):
    header_offset: int
    type: int
    size: int


class ElfTables:
    def __init__(self, file: IO[bytes], content: mmap.mmap) -> None:
        self._file, self.content = file, content
        segments, sections, segment_count, section_count = _HEADER.unpack_from(content)
        self._segments = [_SEGMENT.unpack_from(content, segments + it * _SEGMENT.size) for it in range(segment_count)]
        headers = (sections + index * _SECTION.size for index in range(section_count))
        self.sections = [Section(offset, *_SECTION.unpack_from(content, offset)) for offset in headers]
        self.entries: list[tuple[int, int]] = []
        self.entries_offset: int = next((it for kind, it, _, size in self._segments if kind == _PT_DYNAMIC and size), 0)
        while self.entries_offset and (entry := self._entry(len(self.entries)))[0]:
            self.entries.append(entry)
        self.values = dict(self.entries)
        self._strings = self.offset_of(DT_STRTAB) if self.entries else 0

    def _entry(self, index: int) -> tuple[int, int]:
        return DYNAMIC.unpack_from(self.content, self.entries_offset + index * DYNAMIC.size)

    def offset_of(self, tag: int) -> int:
        """Returns where in the file the table lies that a dynamic entry points to."""
        for kind, offset, address, size in self._segments:
            if kind == _PT_LOAD and address <= self.values[tag] < address + size:
                return int(self.values[tag] - address + offset)
        raise LookupError(tag)

    def string(self, offset: int) -> str:
        start = self._strings + offset
        return self.content[start : self.content.find(b"\0", start)].decode(errors="surrogateescape")

    def symbol_count(self) -> int:
        if DT_SYMTAB not in self.values:
            return 0
        if sizes := [section.size for section in self.sections if section.type == _SHT_DYNSYM]:
            return sizes[0] // _SYMBOL.size
        # In a file without section headers, only the hash table gives the number of symbols.
        segments = ELFFile(self._file).iter_segments()
        return int(max(it.num_symbols() for it in segments if isinstance(it, DynamicSegment)))

    def symbols(self) -> list[tuple[int, int, int, int]]:
        """Returns each one's name offset, binding and type, section and size."""
        count = self.symbol_count()
        start = self.offset_of(DT_SYMTAB) if count else 0
        return list(_SYMBOL.iter_unpack(self.content[start : start + count * _SYMBOL.size]))

    def symbol_versions(self) -> Sequence[int]:
        """Returns one entry for each symbol."""
        if DT_VERSYM not in self.values:
            return [UNVERSIONED] * self.symbol_count()
        return struct.unpack_from(f"<{self.symbol_count()}H", self.content, self.offset_of(DT_VERSYM))

    def versioned_libraries(self) -> list[VersionedLibrary]:
        libraries = []
        for offset in self._chain(self.offset_of(DT_VERNEED), VERNEED) if DT_VERNEED in self.values else ():
            _, _, name, first, _ = VERNEED.unpack_from(self.content, offset)
            records = (VERNAUX.unpack_from(self.content, it) for it in self._chain(offset + first, VERNAUX))
            libraries.append(VersionedLibrary(name, [NeededVersion(*record[:3]) for record in records]))
        return libraries

    def defined_versions(self) -> dict[int, str]:
        """Returns the names by their numbers."""
        names = {}
        for offset in self._chain(self.offset_of(DT_VERDEF), _VERDEF) if DT_VERDEF in self.values else ():
            number, first, _ = _VERDEF.unpack_from(self.content, offset)
            names[number] = self.string(struct.unpack_from("<I", self.content, offset + first)[0])
        # The first is the file's own name.
        return {number: name for number, name in names.items() if number > UNVERSIONED}

    def _chain(self, offset: int, record: struct.Struct) -> Iterator[int]:
        """Yields the offsets of records that each end in the distance to the next."""
        yield offset
        while distance := record.unpack_from(self.content, offset)[-1]:
            yield (offset := offset + distance)


@contextlib.contextmanager
def open_tables(path: Path, name: str, *, writable: bool = False) -> Iterator[ElfTables]:
    """`name` is what messages call the file."""
    access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
    with path.open("r+b" if writable else "rb") as file, mmap.mmap(file.fileno(), 0, access=access) as content:
        try:
            yield ElfTables(file, content)
        except DAMAGE as error:
            raise UserError(f"the symbol tables of {printable(name)} are damaged. Build or fetch it anew.") from error
