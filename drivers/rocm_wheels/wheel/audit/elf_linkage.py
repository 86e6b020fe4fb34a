"""Describes what an ELF file asks of the dynamic loader, and what it offers."""

import dataclasses
import struct

from rocm_wheels.wheel import elf
from rocm_wheels.wheel.audit.binaries import MAX_NEEDS, PYTHON_PREFIXES, Binary, Linkage
from rocm_wheels.wheel.audit.elf_refusals import refusals
from rocm_wheels.wheel.regions import Region, as_name
from rocm_wheels.wheel.supplied import FINDER_PREFIX, is_rocm_library

_ARCHITECTURES = {21: "ppc64le", 62: "x86_64", 183: "aarch64", 243: "riscv64"}
# The type and the symbol.
_RELOCATION = struct.Struct("<8xII8x")
_R_X86_64_TPOFF64 = 18
_DF_STATIC_TLS = 0x10
_RELR_VERSION = "GLIBC_ABI_DT_RELR"
_HIPRTC_CALL = b"hiprtcCompileProgram\0"
_MAX_BYTES_SEARCHED = 16 << 20
_ORIGIN = "$ORIGIN/"
_SEARCH_PATHS = {elf.DT_RPATH: "RPATH", elf.DT_RUNPATH: "RUNPATH"}


def read_elf(data: Region) -> Binary:
    if not (header := elf.read_header(data)):
        return Binary(Linkage("ELF", ""))
    sections = elf.read_sections(data, header)
    names = elf.section_names(data, header, sections) if sections else data
    named = [
        (names.string(it.name_offset, "a section's name")[:256], it.content(data)) for it in sections if it.has_bytes
    ]
    binary = Binary(_read_linkage(elf.Image(data, header)), named)
    needed = binary.linkage.needed
    is_forwarder = len(needed) == 1 and needed[0].startswith(_ORIGIN) and not binary.named(".text")
    linkage = dataclasses.replace(
        binary.linkage,
        is_debug_file=elf.is_debug_file(data, header, sections),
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
    names, rows = elf.symbol_table(data, elf.read_sections(data, elf.read_header(data)), elf.SHT_DYNSYM)
    imports: list[str] = []
    exports: list[str] = []
    for start, info, _, section, _, _ in rows:
        if names.startswith(PYTHON_PREFIXES, start) and (section or info >> 4 == elf.STB_GLOBAL):
            (exports if section else imports).append(as_name(names[start : start + 256].partition(b"\0")[0]))
    return imports[:MAX_NEEDS], exports[:MAX_NEEDS]


def _read_linkage(image: elf.Image) -> Linkage:
    versions = {library.name: [it.name for it in library.versions] for library in image.needed_versions()}
    needed = image.texts(elf.DT_NEEDED)
    refused = list(refusals(image))
    has_relr_version = any(_RELR_VERSION in names for names in versions.values())
    if elf.DT_RELR in image.values and versions and "libc.so.6" in needed and not has_relr_version:
        refused.append(f"has packed relocations without {_RELR_VERSION}. Link it with -z pack-relative-relocs, or none")
    return Linkage(
        "ELF",
        _ARCHITECTURES.get(image.header.machine, ""),
        soname="".join(image.texts(elf.DT_SONAME)[-1:]),
        needed=needed,
        search_paths={kind: text.split(":") for tag, kind in _SEARCH_PATHS.items() for text in image.texts(tag)},
        versions=versions,
        defined_versions=[name for _, name in image.defined_versions()],
        refusals=refused,
        static_tls_bytes=_static_tls_bytes(image) if image.header.machine == elf.EM_X86_64 else 0,
    )


def _static_tls_bytes(image: elf.Image) -> int:
    """Returns the size of the file's own static TLS. DF_STATIC_TLS alone may mean that it uses another file's."""
    size = max((it.size_in_memory for it in image.segments if it.type == elf.PT_TLS), default=0)
    count = image.values.get(elf.DT_RELASZ, 0) // _RELOCATION.size
    if not size or not count or not image.values.get(elf.DT_FLAGS, 0) & _DF_STATIC_TLS:
        return 0
    table = image.locate(elf.DT_RELA)[1].read(0, count * _RELOCATION.size, "relocations")
    for kind, symbol in _RELOCATION.iter_unpack(table):
        if kind == _R_X86_64_TPOFF64 and (
            not symbol or image.locate(elf.DT_SYMTAB)[1].unpack(elf.SYMBOL, symbol * elf.SYMBOL.size, "a symbol")[3]
        ):
            return size
    return 0
