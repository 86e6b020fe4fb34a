"""Finds the tables that the dynamic loader reads in an ELF file. pyelftools would take seconds on torch's symbols."""

import contextlib
import mmap
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile

from rocm_wheels.errors import UserError, printable

DT_STRTAB, DT_SYMTAB = 5, 6
DT_VERSYM, DT_VERDEF, DT_VERNEED, DT_VERNEEDNUM = 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE, 0x6FFFFFFF
# The version number of a symbol that has no version, and the bits of an entry that hold the number.
UNVERSIONED, VERSION_NUMBER = 1, 0x7FFF

DYNAMIC = struct.Struct("<qQ")
# Elf64_Verneed: the format, the count of versions, the library, and the distances to its versions and to the next.
VERNEED = struct.Struct("<HHIII")
# Elf64_Vernaux: the hash and the flags, the version's number, its name, and the distance to the next.
VERNAUX = struct.Struct("<6sHII")
# Of an Elf64_Verdef: the version's number, and the distances to its name and to the next.
_VERDEF = struct.Struct("<4xH6xII")
# Of an Elf64_Sym: the name, the binding and type, the section, and the size.
_SYMBOL = struct.Struct("<IBxH8xQ")

# pyelftools takes each section to be of the kind that another says it is.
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


class ElfTables:
    def __init__(self, elf: ELFFile, content: mmap.mmap) -> None:
        self.elf, self.content = elf, content
        self._dynamic = next((it for it in elf.iter_segments() if isinstance(it, DynamicSegment)), None)
        self.entries: list[tuple[int, int]] = []
        self.entries_offset: int = self._dynamic["p_offset"] if self._dynamic is not None else 0
        while self.entries_offset and (entry := self._entry(len(self.entries)))[0]:
            self.entries.append(entry)
        self.values = dict(self.entries)
        self._strings = self.offset_of(DT_STRTAB) if self.entries else 0

    def _entry(self, index: int) -> tuple[int, int]:
        return DYNAMIC.unpack_from(self.content, self.entries_offset + index * DYNAMIC.size)

    def offset_of(self, tag: int) -> int:
        """Returns where in the file the table lies that a dynamic entry points to."""
        return int(min(self.elf.address_offsets(self.values[tag])))

    def string(self, offset: int) -> str:
        start = self._strings + offset
        return self.content[start : self.content.find(b"\0", start)].decode(errors="replace")

    def symbol_count(self) -> int:
        if self._dynamic is None or DT_SYMTAB not in self.values:
            return 0
        section = next(self.elf.iter_sections("SHT_DYNSYM"), None)
        return int(self._dynamic.num_symbols() if section is None else section["sh_size"] // _SYMBOL.size)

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
            yield ElfTables(ELFFile(file), content)
        except DAMAGE as error:
            raise UserError(f"the symbol tables of {printable(name)} are damaged. Build or fetch it anew.") from error
