"""Reads which symbols an ELF file takes from others, and which it offers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.release.finishing.elf_tables import VERSION_NUMBER, open_tables
from rocm_wheels.wheel.elf import STB_LOCAL, STB_WEAK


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
        defined = tables.version_names()
        needed = {it.number: (it.name, library.name) for library in tables.needed_versions() for it in library.versions}
        for (symbol, info, _, section, _, _), entry in zip(tables.symbols(), tables.symbol_versions(), strict=True):
            number, binding = entry & VERSION_NUMBER, info >> 4
            # This also covers a copy relocation: a program's copy of a library's variable, which has a section.
            if number in needed:
                imports.append(Import(symbol, *needed[number]))
                used.add(number)
            elif section and binding != STB_LOCAL:
                exports[symbol].append(defined.get(number, ""))
            elif binding not in (STB_LOCAL, STB_WEAK):
                imports.append(Import(symbol))
    return Symbols([*imports, *(Import("", *it) for number, it in needed.items() if number not in used)], dict(exports))
