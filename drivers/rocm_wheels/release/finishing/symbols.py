"""Reads which symbols an ELF file takes from others, and which it offers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.release.finishing.elf_tables import VERSION_NUMBER, open_tables

_LOCAL, _WEAK = 0, 2


@dataclass(frozen=True)
class Import:
    # Empty if the file needs a version without any symbol, as a mark of a feature that the loader must support.
    symbol: str
    # Both are empty for a symbol that is asked for with no version.
    version: str = ""
    library: str = ""


@dataclass(frozen=True)
class Symbols:
    # Weak symbols with no version are left out, since the file loads without them.
    imports: Sequence[Import]
    # The versions under which each symbol is defined. An empty string means unversioned.
    exports: Mapping[str, Sequence[str]]


def read_symbols(path: Path, name: str) -> Symbols:
    """`name` is what messages call the file."""
    imports, exports, used = [], defaultdict(list), set()
    with open_tables(path, name) as tables:
        defined = tables.defined_versions()
        needed = {
            version.number: (tables.string(version.name_offset), tables.string(library.name_offset))
            for library in tables.versioned_libraries()
            for version in library.versions
        }
        for (name_offset, kind, section, _), entry in zip(tables.symbols(), tables.symbol_versions(), strict=True):
            symbol, number, binding = tables.string(name_offset), entry & VERSION_NUMBER, kind >> 4
            # This also covers a copy relocation: a program's copy of a library's variable, which has a section.
            if number in needed:
                imports.append(Import(symbol, *needed[number]))
                used.add(number)
            elif section and binding != _LOCAL:
                exports[symbol].append(defined.get(number, ""))
            elif binding not in (_LOCAL, _WEAK):
                imports.append(Import(symbol))
    return Symbols([*imports, *(Import("", *it) for number, it in needed.items() if number not in used)], dict(exports))
