"""Reads the few tables of an ELF file that the audit needs. pyelftools takes seconds on torch's symbols."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from rocm_wheels.audit.binaries import MAX_NEEDS, Binary, Linkage
from rocm_wheels.audit.regions import FormatError, Region

MAGIC = b"\x7fELF"
_64_BIT_LITTLE_ENDIAN = b"\x02\x01"
_OTHER_LAYOUTS = (b"\x01\x01", b"\x01\x02", b"\x02\x02")
_ARCHITECTURES = {21: "ppc64le", 62: "x86_64", 183: "aarch64", 243: "riscv64"}
_MAX_SECTIONS = 1 << 20
_MAX_LINKAGE_CHARACTERS = 1 << 20

_HEADER = struct.Struct("<8xB9xH12xQQI4xH2xHH")
_SECTION = struct.Struct("<II8xQQQI20x")
# The type, the offset, the address and the size in the file.
_SEGMENT = struct.Struct("<I4xQQ8xQ16x")
_DYNAMIC = struct.Struct("<qQ")
# A library's number of versions, its name, and the distances to its first version and to the next library.
_NEED = struct.Struct("<2xHIII")
# A version's name, and the distance to the next.
_VERSION = struct.Struct("<8xII")

_SHT_NULL, _SHT_NOBITS = 0, 8
_SHN_XINDEX = 0xFFFF
_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_NULL, _DT_NEEDED, _DT_STRTAB, _DT_SONAME = 0, 1, 5, 14
_DT_VERNEED, _DT_VERNEEDNUM = 0x6FFFFFFE, 0x6FFFFFFF
_SEARCH_PATHS = {15: "RPATH", 29: "RUNPATH"}


class Header(NamedTuple):
    abi_version: int
    machine: int
    segments_offset: int
    sections_offset: int
    flags: int
    segment_count: int
    section_count: int
    names_index: int


class Section(NamedTuple):
    name_offset: int
    type: int
    address: int
    offset: int
    size: int
    link: int

    @property
    def has_bytes(self) -> bool:
        return self.type not in (_SHT_NULL, _SHT_NOBITS)

    def content(self, data: Region) -> Region:
        return data.part(self.offset, self.size, "an ELF section")


def read_header(data: Region) -> Header | None:
    """Returns None for a 32-bit or big-endian file. ROCm has neither."""
    layout = data.read(4, 2, "the ELF header")
    if layout in _OTHER_LAYOUTS:
        return None
    if layout != _64_BIT_LITTLE_ENDIAN:
        raise FormatError("the ELF header has an unknown class or byte order")
    return Header(*data.unpack(_HEADER, 0, "the ELF header"))


def read_sections(data: Region, header: Header) -> list[Section]:
    if not header.sections_offset:
        return []
    what = "the ELF section table"
    # A count that the header cannot hold is in the first section.
    count = header.section_count or Section(*data.unpack(_SECTION, header.sections_offset, what)).size
    if count > _MAX_SECTIONS:
        raise FormatError(f"it has {count} sections, over the limit of {_MAX_SECTIONS}")
    sections = [Section(*row) for row in data.rows(_SECTION, header.sections_offset, count, what)]
    if any(section.has_bytes and section.offset + section.size > data.size for section in sections):
        raise FormatError("an ELF section runs past its end")
    return sections


def length_of(header: Header, sections: list[Section]) -> int:
    ends = [section.offset + section.size for section in sections if section.has_bytes]
    return max([header.sections_offset + len(sections) * _SECTION.size, *ends])


def section_at(sections: list[Section], index: int) -> Section:
    if index >= len(sections):
        raise FormatError(f"it refers to section {index}, and has {len(sections)}")
    return sections[index]


def read_elf(data: Region) -> Binary:
    header = read_header(data)
    if not header:
        return Binary(Linkage("ELF", ""))
    sections = read_sections(data, header)
    named = []
    if sections:
        index = sections[0].link if header.names_index == _SHN_XINDEX else header.names_index
        names = section_at(sections, index).content(data)
        named = [
            (names.string(section.name_offset, "a section's name")[:256], section.content(data))
            for section in sections
            if section.has_bytes
        ]
    return Binary(_read_linkage(data, header), named)


class _Image:
    """The file as the loader sees it, which is through its segments: sections may be stale or missing."""

    def __init__(self, data: Region, header: Header) -> None:
        segments = list(data.rows(_SEGMENT, header.segments_offset, header.segment_count, "the ELF segment table"))
        self._loaded = [
            (address, data.part(offset, size, "an ELF segment"))
            for kind, offset, address, size in segments
            if kind == _PT_LOAD and size
        ]
        self.entries: list[tuple[int, int]] = []
        for _, offset, _, size in [segment for segment in segments if segment[0] == _PT_DYNAMIC and segment[3]][:1]:
            for tag, value in data.rows(_DYNAMIC, offset, min(size // _DYNAMIC.size, MAX_NEEDS), "the dynamic table"):
                if tag == _DT_NULL:
                    break
                self.entries.append((tag, value))
            else:
                raise FormatError(f"the dynamic table has no end within the limit of {MAX_NEEDS} entries")
        self.values = dict(self.entries)
        self._strings = self.at(_DT_STRTAB) if self.entries else data
        self._characters = 0

    def at(self, tag: int) -> Region:
        address = self.values.get(tag, -1)
        for start, segment in self._loaded:
            if start <= address < start + segment.size:
                return segment.rest(address - start, "a dynamic table")
        raise FormatError("the dynamic table points outside the file")

    def string(self, offset: int) -> str:
        text = self._strings.string(offset, "a name in the dynamic table")
        self._characters += len(text) + 16
        if self._characters > _MAX_LINKAGE_CHARACTERS:
            raise FormatError(f"the dynamic table's names are over the limit of {_MAX_LINKAGE_CHARACTERS >> 20} MiB")
        return text


def _read_linkage(data: Region, header: Header) -> Linkage:
    image = _Image(data, header)
    values = image.values
    return Linkage(
        "ELF",
        _ARCHITECTURES.get(header.machine, ""),
        soname=image.string(values[_DT_SONAME]) if _DT_SONAME in values else "",
        needed=[image.string(value) for tag, value in image.entries if tag == _DT_NEEDED],
        search_paths={
            kind: image.string(values[tag]).split(":") for tag, kind in _SEARCH_PATHS.items() if tag in values
        },
        versions=dict(_needed_versions(image)) if _DT_VERNEED in values else {},
    )


def _needed_versions(image: _Image) -> Iterator[tuple[str, list[str]]]:
    table = image.at(_DT_VERNEED)
    offset = 0
    for _ in range(image.values.get(_DT_VERNEEDNUM, 0)):
        count, library, first, following = table.unpack(_NEED, offset, "the version table")
        versions = []
        cursor = offset + first
        for _ in range(count):
            name, step = table.unpack(_VERSION, cursor, "the version table")
            versions.append(image.string(name))
            cursor += step
        yield image.string(library), versions
        if not following:
            return
        offset += following
