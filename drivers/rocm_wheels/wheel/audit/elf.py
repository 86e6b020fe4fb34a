"""Reads the few tables of an ELF file that the audit needs. pyelftools takes seconds on torch's symbols."""

import dataclasses
import struct
from collections.abc import Iterator
from typing import NamedTuple

from rocm_wheels.wheel.audit.binaries import MAX_NEEDS, PYTHON_PREFIXES, Binary, Linkage
from rocm_wheels.wheel.audit.elf_refusals import EM_X86_64, HEADER_BYTES, PT_DYNAMIC, PT_LOAD, PT_TLS, Segment, refusals
from rocm_wheels.wheel.audit.regions import FormatError, Region, as_name
from rocm_wheels.wheel.audit.supplied import FINDER_PREFIX, is_rocm_library

MAGIC = b"\x7fELF"
_64_BIT_LITTLE_ENDIAN = b"\x02\x01"
_OTHER_LAYOUTS = (b"\x01\x01", b"\x01\x02", b"\x02\x02")
_ARCHITECTURES = {21: "ppc64le", 62: "x86_64", 183: "aarch64", 243: "riscv64"}
_MAX_SECTIONS = 1 << 20
_MAX_LINKAGE_CHARACTERS = 1 << 20

_HEADER = struct.Struct("<8xB9xH12xQQI4xH2xHH")
_SECTION = struct.Struct("<II8xQQQI20x")
_SEGMENT = struct.Struct("<IIQQ8xQQ8x")
_DYNAMIC = struct.Struct("<qQ")
# A library's number of versions, its name, and the distances to its first version and to the next library.
_NEED = struct.Struct("<2xHIII")
# A version's name, and the distance to the next.
_VERSION = struct.Struct("<8xII")
# The distances to a defined version's name and to the next version.
_DEFINITION = struct.Struct("<12xII")
_NAME = struct.Struct("<I")
# The name, the type and binding, and the section.
_SYMBOL = struct.Struct("<IBxH16x")
# The type and the symbol.
_RELOCATION = struct.Struct("<8xII8x")

_SHT_NULL, _SHT_NOBITS, _SHT_DYNSYM = 0, 8, 11
_STB_GLOBAL = 1
_R_X86_64_TPOFF64 = 18
_SHN_XINDEX = 0xFFFF
_DT_NULL, _DT_NEEDED, _DT_STRTAB, _DT_SONAME = 0, 1, 5, 14
_DT_SYMTAB, _DT_RELA, _DT_RELASZ, _DT_FLAGS, _DT_RELR = 6, 7, 8, 30, 36
_DT_VERDEF, _DT_VERNEED, _DT_VERNEEDNUM = 0x6FFFFFFC, 0x6FFFFFFE, 0x6FFFFFFF
_DF_STATIC_TLS = 0x10
_RELR_VERSION = "GLIBC_ABI_DT_RELR"
_HIPRTC_CALL = b"hiprtcCompileProgram\0"
_MAX_BYTES_SEARCHED = 16 << 20
_ORIGIN = "$ORIGIN/"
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
    # If the count is too large for the header's field, the first section's size holds it.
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
    is_debug_file = False
    if sections:
        index = sections[0].link if header.names_index == _SHN_XINDEX else header.names_index
        names = section_at(sections, index).content(data)
        named = [
            (names.string(section.name_offset, "a section's name")[:256], section.content(data))
            for section in sections
            if section.has_bytes
        ]
        empty = (section for section in sections if section.type == _SHT_NOBITS)
        is_debug_file = any(names.peek(section.name_offset, 9) == b".dynamic\0" for section in empty)
    image = _Image(data, header)
    binary = Binary(_read_linkage(data, header, image), named)
    needed = binary.linkage.needed
    is_forwarder = len(needed) == 1 and needed[0].startswith(_ORIGIN) and not binary.named(".text")
    linkage = dataclasses.replace(
        binary.linkage,
        is_debug_file=is_debug_file,
        forwards_to=needed[0].removeprefix(_ORIGIN) if is_forwarder else "",
        uses_hiprtc=any(is_rocm_library(it) or it.startswith(FINDER_PREFIX) for it in needed) and _names_hiprtc(binary),
    )
    return Binary(linkage, named)


def _names_hiprtc(binary: Binary) -> bool:
    """Searches for a hiprtc function's name, since a library may get it from HIP's runtime or through dlsym."""
    sections = binary.named(".dynstr", ".rodata")
    return any(_HIPRTC_CALL in it.whole("a section") for it in sections if it.size <= _MAX_BYTES_SEARCHED)


def python_symbols(data: Region) -> tuple[list[str], list[str]]:
    """Returns the Python symbols that the file imports, apart from weak ones, and those that it defines."""
    header = read_header(data)
    sections = read_sections(data, header) if header else []
    imports: list[str] = []
    exports: list[str] = []
    for table in [section for section in sections if section.type == _SHT_DYNSYM][:1]:
        names = section_at(sections, table.link).content(data).whole("a string table")
        for start, info, index in data.rows(_SYMBOL, table.offset, table.size // _SYMBOL.size, "a symbol table"):
            if names.startswith(PYTHON_PREFIXES, start) and (index or info >> 4 == _STB_GLOBAL):
                (exports if index else imports).append(as_name(names[start : start + 256].partition(b"\0")[0]))
    return imports[:MAX_NEEDS], exports[:MAX_NEEDS]


class _Image:
    """The file as the loader sees it, which is through its segments: sections may be stale or missing."""

    def __init__(self, data: Region, header: Header) -> None:
        rows = data.rows(_SEGMENT, header.segments_offset, header.segment_count, "the ELF segment table")
        self.segments = [Segment(*row) for row in rows]
        self._loaded = [
            (it.address, data.part(it.offset, it.size, "an ELF segment"))
            for it in self.segments
            if it.type == PT_LOAD and it.size
        ]
        self.entries: list[tuple[int, int]] = []
        for offset, size in [(it.offset, it.size) for it in self.segments if it.type == PT_DYNAMIC and it.size][:1]:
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


def _read_linkage(data: Region, header: Header, image: _Image) -> Linkage:
    values = image.values
    versions = dict(_needed_versions(image)) if _DT_VERNEED in values else {}
    needed = [image.string(value) for tag, value in image.entries if tag == _DT_NEEDED]
    refused = list(refusals(data.read(0, HEADER_BYTES, "the ELF header"), header.machine, image.segments, values))
    has_relr_version = any(_RELR_VERSION in names for names in versions.values())
    if _DT_RELR in values and versions and "libc.so.6" in needed and not has_relr_version:
        refused.append(f"has packed relocations without {_RELR_VERSION}. Link it with -z pack-relative-relocs, or none")
    return Linkage(
        "ELF",
        _ARCHITECTURES.get(header.machine, ""),
        soname=image.string(values[_DT_SONAME]) if _DT_SONAME in values else "",
        needed=needed,
        search_paths={
            kind: image.string(values[tag]).split(":") for tag, kind in _SEARCH_PATHS.items() if tag in values
        },
        versions=versions,
        defined_versions=list(_defined_versions(image)) if _DT_VERDEF in values else (),
        refusals=refused,
        static_tls_bytes=_static_tls_bytes(image) if header.machine == EM_X86_64 else 0,
    )


def _static_tls_bytes(image: _Image) -> int:
    """Returns the size of the file's own static TLS. DF_STATIC_TLS alone may mean that it uses another file's."""
    size = max((it.size_in_memory for it in image.segments if it.type == PT_TLS), default=0)
    if not size or not image.values.get(_DT_FLAGS, 0) & _DF_STATIC_TLS or not image.values.get(_DT_RELASZ):
        return 0
    table = image.at(_DT_RELA).read(0, image.values[_DT_RELASZ] // _RELOCATION.size * _RELOCATION.size, "relocations")
    for kind, symbol in _RELOCATION.iter_unpack(table):
        if kind == _R_X86_64_TPOFF64 and (
            not symbol or image.at(_DT_SYMTAB).unpack(_SYMBOL, symbol * _SYMBOL.size, "a symbol")[2]
        ):
            return size
    return 0


def _defined_versions(image: _Image) -> Iterator[str]:
    table = image.at(_DT_VERDEF)
    offset, following = 0, 1
    while following:
        first, following = table.unpack(_DEFINITION, offset, "the version table")
        yield image.string(table.unpack(_NAME, offset + first, "the version table")[0])
        offset += following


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
