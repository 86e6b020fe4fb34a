"""Finds the symbols that no file defines."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from rocm_wheels.wheel import elf
from rocm_wheels.wheel.regions import FormatError, open_region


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
    try:
        with open_region(path) as data:
            names, rows = elf.symbol_table(data, elf.read_sections(data, elf.read_header(data)), elf.SHT_DYNSYM)
        return [names[start : names.index(0, start)] for start, _, _, section, _, _ in rows if section]
    except (FormatError, ValueError):
        return []
