"""Maps an ELF file into memory, to read or change its dynamic symbols."""

import contextlib
import mmap
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSegment
from elftools.elf.elffile import ELFFile

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.wheel import elf
from rocm_wheels.wheel.regions import Budget, FormatError, Region

# The version number of a symbol that has no version, and the bits of an entry that hold the number.
UNVERSIONED, VERSION_NUMBER = 1, 0x7FFF

# pyelftools trusts the links between tables, so a damaged file can make it raise any of these.
_DAMAGE = (ELFError, struct.error, AssertionError, AttributeError, LookupError, OverflowError, TypeError, ValueError)


class ElfTables(elf.Image):
    def __init__(self, file: IO[bytes], content: mmap.mmap) -> None:
        self._file, self.content = file, content
        data = Region.of_bytes(content, Budget(len(content)))
        super().__init__(data, elf.Header(*data.unpack(elf.HEADER, 0, "the ELF header")))
        self.sections = elf.read_sections(data, self.header)

    def symbols(self) -> Iterator[elf.Symbol]:
        if count := self._symbol_count():
            names = self.locate(elf.DT_STRTAB)[0]
            for offset, *fields in self.locate(elf.DT_SYMTAB)[1].rows(elf.SYMBOL, 0, count, "the symbol table"):
                name = self.content[names + offset : self.content.find(b"\0", names + offset)]
                yield elf.Symbol(name.decode(errors="surrogateescape"), *fields)

    def symbol_versions(self) -> Sequence[int]:
        """Returns one entry for each symbol."""
        if elf.DT_VERSYM not in self.values:
            return [UNVERSIONED] * self._symbol_count()
        return struct.unpack_from(f"<{self._symbol_count()}H", self.content, self.locate(elf.DT_VERSYM)[0])

    def version_names(self) -> dict[int, str]:
        """Returns the versions that the file defines for its symbols, by their numbers."""
        return {number: name for number, name in self.defined_versions() if number > UNVERSIONED}

    def _symbol_count(self) -> int:
        if elf.DT_SYMTAB not in self.values:
            return 0
        if sizes := [section.size for section in self.sections if section.type == elf.SHT_DYNSYM]:
            return sizes[0] // elf.SYMBOL.size
        # In a file without section headers, only the hash table gives the number of symbols.
        segments = ELFFile(self._file).iter_segments()
        return int(max(it.num_symbols() for it in segments if isinstance(it, DynamicSegment)))


@contextlib.contextmanager
def open_tables(path: Path, name: str, *, writable: bool = False) -> Iterator[ElfTables]:
    """`name` is what messages call the file."""
    access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
    with path.open("r+b" if writable else "rb") as file, mmap.mmap(file.fileno(), 0, access=access) as content:
        try:
            yield ElfTables(file, content)
        except (FormatError, *_DAMAGE) as error:
            raise UserError(f"the symbol tables of {printable(name)} are damaged. Build or fetch it anew.") from error
