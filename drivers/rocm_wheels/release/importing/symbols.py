"""Finds the symbols that no file defines."""

import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

# Of an Elf64_Sym, the name's offset and the section, which is 0 for an undefined symbol.
_SYMBOL = struct.Struct("<I2xH16x")


def defined_nowhere(names: Iterable[str], files: Iterable[Path]) -> set[str]:
    """Returns the symbols that none of the files defines. It stops reading once all are found."""
    missing, remaining = {name.encode() for name in names}, iter(files)
    while missing and (file := next(remaining, None)):
        missing.difference_update(_defined_in(file))
    return {name.decode() for name in missing}


def libraries_in(folders: Iterable[Path]) -> Iterator[Path]:
    files = (file for folder in folders for file in folder.rglob("*.so*"))
    return (file for file in files if not file.is_symlink() and file.is_file())


def _defined_in(path: Path) -> list[bytes]:
    """The table is unpacked here, as pyelftools would take minutes for torch's and ROCm's."""
    with path.open("rb") as file:
        try:
            elf = ELFFile(file)
            if not (table := next(elf.iter_sections("SHT_DYNSYM"), None)):
                return []
            names = elf.get_section(table["sh_link"]).data()
            starts = (start for start, section in _SYMBOL.iter_unpack(table.data()) if section)
            return [names[start : names.index(0, start)] for start in starts]
        except (ELFError, struct.error, AssertionError, AttributeError, OverflowError, ValueError):
            return []
