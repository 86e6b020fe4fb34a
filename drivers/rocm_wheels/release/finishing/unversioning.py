"""Makes an ELF file ask for a library's symbols with no version.

patchelf's --clear-symbol-version leaves the version's record, for which the loader still warns or refuses.
"""

import struct
from collections.abc import Collection, Sequence
from pathlib import Path

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.release.finishing.elf_tables import UNVERSIONED, VERSION_NUMBER, ElfTables, open_tables
from rocm_wheels.release.finishing.symbols import Import, read_symbols
from rocm_wheels.wheel import elf

_SHT_VERNEED, _SHT_VERSYM = 0x6FFFFFFE, 0x6FFFFFFF


def drop_versions(path: Path, name: str, versions: Collection[tuple[str, str]]) -> None:
    """Drops each (library, version), and changes the file in place. Nothing in it moves, as the tables only shrink."""
    before = read_symbols(path, name)
    with open_tables(path, name, writable=True) as tables:
        old = list(tables.needed_versions())
        dropped = {it.number for library in old for it in library.versions if (library.name, it.name) in versions}
        rest = (
            library._replace(versions=[it for it in library.versions if it.number not in dropped]) for library in old
        )
        kept = [library for library in rest if library.versions]
        entries = [UNVERSIONED if it & VERSION_NUMBER in dropped else it for it in tables.symbol_versions()]
        struct.pack_into(f"<{len(entries)}H", tables.content, tables.locate(elf.DT_VERSYM)[0], *entries)
        _write_records(tables, old, kept)

    after = read_symbols(path, name)
    others = {it for it in before.imports if (it.library, it.version) not in versions}
    loosened = {Import(it.symbol) for it in before.imports if (it.library, it.version) in versions}
    if not others <= set(after.imports) <= others | loosened:
        libraries = sorted({library for library, _ in versions})
        raise UserError(
            f"the symbol versions of {', '.join(libraries)} could not be removed from {printable(name)}. "
            "Link it with lld or GNU ld."
        )


def _write_records(
    tables: ElfTables, old: Sequence[elf.VersionedLibrary], kept: Sequence[elf.VersionedLibrary]
) -> None:
    records, start = _packed(kept), tables.locate(elf.DT_VERNEED)[0]
    room = len(_packed(old))
    tables.content[start : start + room] = records.ljust(room, b"\0")

    # The loader crashes on an empty DT_VERNEED list, and on a DT_VERSYM table with no versions, so remove those.
    tags, sections = set[int](), set[int]()
    if not kept:
        tags, sections = {elf.DT_VERNEED, elf.DT_VERNEEDNUM}, {_SHT_VERNEED}
        if elf.DT_VERDEF not in tables.values:
            tags, sections = tags | {elf.DT_VERSYM}, sections | {_SHT_VERSYM}
    entries = [(tag, len(kept) if tag == elf.DT_VERNEEDNUM else it) for tag, it in tables.entries if tag not in tags]
    for index, entry in enumerate([*entries, *[(0, 0)] * len(tags)]):
        elf.DYNAMIC.pack_into(tables.content, tables.entries_offset + index * elf.DYNAMIC.size, *entry)

    # Update the section headers too, since linkers read those instead of the dynamic entries.
    for index, section in enumerate(tables.sections):
        at = tables.header.sections_offset + index * elf.SECTION.size
        if section.type in sections:
            elf.SECTION.pack_into(tables.content, at, *section._replace(name_offset=0, type=elf.SHT_PROGBITS, info=0))
        elif section.type == _SHT_VERNEED:
            elf.SECTION.pack_into(tables.content, at, *section._replace(size=len(records), info=len(kept)))


def _packed(libraries: Sequence[elf.VersionedLibrary]) -> bytes:
    records = b""
    for library in libraries:
        size = elf.VERNEED.size + len(library.versions) * elf.VERNAUX.size
        to_next = 0 if library is libraries[-1] else size
        records += elf.VERNEED.pack(1, len(library.versions), library.name_offset, elf.VERNEED.size, to_next)
        for version in library.versions:
            to_next = 0 if version is library.versions[-1] else elf.VERNAUX.size
            records += elf.VERNAUX.pack(version.hash_and_flags, version.number, version.name_offset, to_next)
    return records
