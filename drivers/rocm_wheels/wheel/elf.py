"""The layouts of a 64-bit ELF file, and a bounded reader of them. pyelftools takes seconds on torch's symbols."""

import itertools
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from rocm_wheels.wheel.regions import FormatError, Region

MAGIC = b"\x7fELF"
ET_EXEC, ET_DYN = 2, 3
EM_X86_64 = 62
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_TLS, PT_GNU_STACK = 1, 2, 3, 7, 0x6474E551
SHT_NULL, SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB, SHT_HASH, SHT_DYNAMIC, SHT_NOBITS, SHT_DYNSYM = 0, 1, 2, 3, 5, 6, 8, 11
STB_LOCAL, STB_GLOBAL, STB_WEAK = 0, 1, 2
DT_NULL, DT_NEEDED, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_RELA, DT_RELASZ = 0, 1, 4, 5, 6, 7, 8
DT_STRSZ, DT_SYMENT, DT_SONAME, DT_RPATH, DT_RUNPATH, DT_FLAGS, DT_RELR = 10, 11, 14, 15, 29, 30, 36
DT_VERSYM, DT_VERDEF, DT_VERNEED, DT_VERNEEDNUM = 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE, 0x6FFFFFFF

HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
SEGMENT = struct.Struct("<IIQQQQQQ")
SECTION = struct.Struct("<IIQQQQIIQQ")
SYMBOL = struct.Struct("<IBBHQQ")
DYNAMIC = struct.Struct("<qQ")
# The format, the count of versions, the library, and the distances to its versions and to the next library.
VERNEED = struct.Struct("<HHIII")
# The hash and the flags, the version's number, its name, and the distance to the next.
VERNAUX = struct.Struct("<6sHII")
# A defined version's number, and the distances to its name and to the next.
_VERDEF = struct.Struct("<4xH6xII")
_NAME = struct.Struct("<I")

_64_BIT_LITTLE_ENDIAN = b"\x02\x01"
_OTHER_LAYOUTS = (b"\x01\x01", b"\x01\x02", b"\x02\x02")
_SHN_XINDEX = 0xFFFF
_MAX_SECTIONS = 1 << 20
_MAX_ENTRIES = 4096
_MAX_LINKAGE_CHARACTERS = 1 << 20


class Header(NamedTuple):
    identity: bytes
    type: int
    machine: int
    version: int
    entry: int
    segments_offset: int
    sections_offset: int
    flags: int
    size: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int
    names_index: int


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    physical_address: int
    size: int
    size_in_memory: int
    alignment: int


class Section(NamedTuple):
    name_offset: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int

    @property
    def has_bytes(self) -> bool:
        return self.type not in (SHT_NULL, SHT_NOBITS)

    def content(self, data: Region) -> Region:
        return data.part(self.offset, self.size, "an ELF section")


class Symbol(NamedTuple):
    name: str
    # The binding is in the upper four bits, and the type in the lower.
    info: int
    other: int
    # An undefined symbol has the section 0.
    section: int
    value: int
    size: int


class NeededVersion(NamedTuple):
    name: str
    hash_and_flags: bytes
    number: int
    name_offset: int


class VersionedLibrary(NamedTuple):
    name: str
    name_offset: int
    versions: Sequence[NeededVersion]


def read_header(data: Region) -> Header | None:
    """Returns None for a 32-bit or big-endian file. ROCm has neither."""
    layout = data.read(4, 2, "the ELF header")
    if layout in _OTHER_LAYOUTS:
        return None
    if layout != _64_BIT_LITTLE_ENDIAN:
        raise FormatError("the ELF header has an unknown class or byte order")
    return Header(*data.unpack(HEADER, 0, "the ELF header"))


def read_sections(data: Region, header: Header | None) -> list[Section]:
    if not header or not header.sections_offset:
        return []
    what = "the ELF section table"
    # If the count is too large for the header's field, the first section's size holds it.
    count = header.section_count or Section(*data.unpack(SECTION, header.sections_offset, what)).size
    if count > _MAX_SECTIONS:
        raise FormatError(f"it has {count} sections, over the limit of {_MAX_SECTIONS}")
    sections = [Section(*row) for row in data.rows(SECTION, header.sections_offset, count, what)]
    if any(section.has_bytes and section.offset + section.size > data.size for section in sections):
        raise FormatError("an ELF section runs past its end")
    return sections


def section_names(data: Region, header: Header, sections: Sequence[Section]) -> Region:
    index = sections[0].link if header.names_index == _SHN_XINDEX else header.names_index
    return _section_at(sections, index).content(data)


def is_debug_file(data: Region, header: Header, sections: Sequence[Section]) -> bool:
    empty = (section.name_offset for section in sections if section.type == SHT_NOBITS)
    return any(section_names(data, header, sections).peek(name, 9) == b".dynamic\0" for name in empty)


def symbol_table(data: Region, sections: Sequence[Section], *types: int) -> tuple[bytes, Iterator[tuple[Any, ...]]]:
    """Returns the names and the SYMBOL rows of the first section that has one of these types, tried in order."""
    if not (table := next((it for kind in types for it in sections if it.type == kind), None)):
        return b"", iter(())
    names = _section_at(sections, table.link).content(data).whole("a string table")
    return names, data.rows(SYMBOL, table.offset, table.size // SYMBOL.size, "a symbol table")


def _section_at(sections: Sequence[Section], index: int) -> Section:
    if index >= len(sections):
        raise FormatError(f"it refers to section {index}, and has {len(sections)}")
    return sections[index]


class Image:
    """The file as the loader sees it, which is through its segments: sections may be stale or missing."""

    def __init__(self, data: Region, header: Header) -> None:
        self.data, self.header = data, header
        rows = data.rows(SEGMENT, header.segments_offset, header.segment_count, "the ELF segment table")
        self.segments = [Segment(*row) for row in rows]
        self._loaded = [
            (it, data.part(it.offset, it.size, "an ELF segment"))
            for it in self.segments
            if it.type == PT_LOAD and it.size
        ]
        dynamic = ((it.offset, it.size) for it in self.segments if it.type == PT_DYNAMIC and it.size)
        self.entries_offset, size = next(dynamic, (0, 0))
        table = list(
            data.rows(DYNAMIC, self.entries_offset, min(size // DYNAMIC.size, _MAX_ENTRIES), "the dynamic table")
        )
        self.entries = list(itertools.takewhile(lambda entry: entry[0] != DT_NULL, table))
        if size and len(self.entries) == len(table):
            raise FormatError(f"the dynamic table has no end within the limit of {_MAX_ENTRIES} entries")
        self.values: dict[int, int] = dict(self.entries)
        # A crafted file can have very many segments and records, so search for each table once.
        self._located: dict[int, tuple[int, Region]] = {}
        self._strings = self.locate(DT_STRTAB)[1] if self.entries else data
        self._characters = 0

    def locate(self, tag: int) -> tuple[int, Region]:
        """Returns the file offset of the table that a dynamic entry points to, and its segment from there on."""
        if tag in self._located:
            return self._located[tag]
        for segment, content in self._loaded:
            if 0 <= (start := self.values.get(tag, -1) - segment.address) < segment.size:
                return self._located.setdefault(tag, (segment.offset + start, content.rest(start, "a dynamic table")))
        raise FormatError("the dynamic table points outside the file")

    def texts(self, tag: int) -> list[str]:
        return [self._string(value) for kind, value in self.entries if kind == tag]

    def needed_versions(self) -> Iterator[VersionedLibrary]:
        for offset, (_, count, name, first, _) in self._chain(
            DT_VERNEED, VERNEED, 0, self.values.get(DT_VERNEEDNUM, 0)
        ):
            rows = self._chain(DT_VERNEED, VERNAUX, offset + first, count)
            versions = [NeededVersion(self._string(row[2]), *row[:3]) for _, row in rows]
            yield VersionedLibrary(self._string(name), name, versions)

    def defined_versions(self) -> Iterator[tuple[int, str]]:
        """Yields each one's number and name. The first is the file's own name."""
        for offset, (number, first, _) in self._chain(DT_VERDEF, _VERDEF, 0, self.data.size):
            yield number, self._string(self.locate(DT_VERDEF)[1].unpack(_NAME, offset + first, "the version table")[0])

    def _chain(self, tag: int, layout: struct.Struct, offset: int, most: int) -> Iterator[tuple[int, tuple[Any, ...]]]:
        """Yields the offsets and fields of records that each end in the distance to the next."""
        for _ in range(most if tag in self.values else 0):
            yield offset, (row := self.locate(tag)[1].unpack(layout, offset, "the version table"))
            if not row[-1]:
                return
            offset += row[-1]

    def _string(self, offset: int) -> str:
        text = self._strings.string(offset, "a name in the dynamic table")
        self._characters += len(text) + 16
        if self._characters > _MAX_LINKAGE_CHARACTERS:
            raise FormatError(f"the dynamic table's names are over the limit of {_MAX_LINKAGE_CHARACTERS >> 20} MiB")
        return text
