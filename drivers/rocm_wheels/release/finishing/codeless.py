"""Writes an ELF shared library that has no code, and only makes the dynamic loader load other libraries."""

import itertools
import struct
from collections.abc import Sequence
from typing import NamedTuple

_IDENTITY = b"\x7fELF\x02\x01\x01"
_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_DYNAMIC = struct.Struct("<qQ")
SYMBOL = struct.Struct("<IBBHQQ")
_ALIGNMENT, _PAGE = 8, 4096

_ET_DYN, _EM_X86_64 = 3, 62
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK, _READ_WRITE = 1, 2, 0x6474E551, 6
_SHT_STRTAB, _SHT_HASH, _SHT_DYNAMIC, _SHT_DYNSYM, _SHF_WRITE, _SHF_ALLOC = 3, 5, 6, 11, 1, 2
_SHT_NOBITS, _SHN_ABS = 8, 0xFFF1
_DT_NEEDED, _DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT, _DT_SONAME, _DT_RUNPATH = (
    1,
    4,
    5,
    6,
    10,
    11,
    14,
    29,
)
# The sections' numbers, in the order of the file.
_SYMBOLS, _HASH, _STRINGS, _ENTRIES, _NAMES, _ELSEWHERE = range(1, 7)
_SEGMENT_COUNT = 3


class Export(NamedTuple):
    """A symbol of another library, with the fields of an Elf64_Sym."""

    name: str
    info: int
    other: int
    section: int
    value: int
    size: int


def codeless_library(
    soname: str, needed: Sequence[str], runpath: Sequence[str] = (), exports: Sequence[Export] = ()
) -> bytes:
    """Returns the library's bytes.

    Linkers see the `exports`. The loader does not, since the hash table is empty, so it finds them in `needed`.
    """
    tags = [*[_DT_NEEDED] * len(needed), _DT_SONAME, *[_DT_RUNPATH] * bool(runpath)]
    texts = [*needed, soname, *[":".join(runpath)] * bool(runpath)]
    strings, offsets = _string_table([*texts, *(it.name for it in exports)])
    symbols = bytes(SYMBOL.size) + b"".join(
        SYMBOL.pack(name, it.info, it.other, _SHN_ABS if it.section == _SHN_ABS else _ELSEWHERE, it.value, it.size)
        for name, it in zip(offsets[len(texts) :], exports, strict=True)
    )
    empty_hash_table = struct.pack("<3I", 1, len(exports) + 1, 0) + bytes(4 * (len(exports) + 1))
    names, name_offsets = _string_table(
        [".dynsym", ".hash", ".dynstr", ".dynamic", ".shstrtab", *[".bss"] * bool(exports)]
    )
    content = bytearray(_HEADER.size + _SEGMENT_COUNT * _SEGMENT.size)
    headers = [bytes(_SECTION.size)]

    def add_section(data: bytes, kind: int, flags: int, link: int = 0, info: int = 0, entry_size: int = 0) -> int:
        """Returns its offset, which is also its address."""
        start, name = len(content), name_offsets[len(headers) - 1]
        address = start if flags else 0
        headers.append(_SECTION.pack(name, kind, flags, address, start, len(data), link, info, _ALIGNMENT, entry_size))
        content.extend(data + bytes(-len(data) % _ALIGNMENT))
        return start

    entries = [
        *zip(tags, offsets[: len(tags)], strict=True),
        (_DT_SYMTAB, add_section(symbols, _SHT_DYNSYM, _SHF_ALLOC, _STRINGS, 1, SYMBOL.size)),
        (_DT_HASH, add_section(empty_hash_table, _SHT_HASH, _SHF_ALLOC, _SYMBOLS, 0, 4)),
        (_DT_STRTAB, add_section(strings, _SHT_STRTAB, _SHF_ALLOC)),
        (_DT_STRSZ, len(strings)),
        (_DT_SYMENT, SYMBOL.size),
        (0, 0),
    ]
    table = b"".join(itertools.starmap(_DYNAMIC.pack, entries))
    dynamic = add_section(table, _SHT_DYNAMIC, _SHF_ALLOC | _SHF_WRITE, _STRINGS, 0, _DYNAMIC.size)
    loaded = add_section(names, _SHT_STRTAB, 0)
    if exports:
        # A linker wants each symbol to lie in a section, and takes a variable's alignment from it.
        size = max(it.value + it.size for it in exports)
        flags = _SHF_ALLOC | _SHF_WRITE
        headers.append(_SECTION.pack(name_offsets[-1], _SHT_NOBITS, flags, 0, len(content), size, 0, 0, 64, 0))

    sizes = (_HEADER.size, _SEGMENT.size, _SEGMENT_COUNT, _SECTION.size, len(headers))
    start = [
        _HEADER.pack(_IDENTITY, _ET_DYN, _EM_X86_64, 1, 0, _HEADER.size, len(content), 0, *sizes, _NAMES),
        _SEGMENT.pack(_PT_LOAD, _READ_WRITE, 0, 0, 0, loaded, loaded, _PAGE),
        _SEGMENT.pack(_PT_DYNAMIC, _READ_WRITE, dynamic, dynamic, dynamic, len(table), len(table), _ALIGNMENT),
        # Without PT_GNU_STACK the library would ask for an executable stack, which glibc 2.41 refuses.
        _SEGMENT.pack(_PT_GNU_STACK, _READ_WRITE, 0, 0, 0, 0, 0, 0),
    ]
    return b"".join([*start, content[sum(map(len, start)) :], *headers])


def _string_table(texts: Sequence[str]) -> tuple[bytes, list[int]]:
    """Returns the table, and the offset of each text in it."""
    parts = [f"{text}\0".encode() for text in ["", *texts]]
    return b"".join(parts), list(itertools.accumulate(map(len, parts[:-1])))
