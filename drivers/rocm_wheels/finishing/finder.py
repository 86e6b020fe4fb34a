"""Writes a library that has no code, and only makes the loader find other libraries.

A file has either a DT_RPATH, which comes before LD_LIBRARY_PATH, or a DT_RUNPATH, which comes after it. One that needs
the first for the wheel's libraries leaves it to such a finder, with the second, to ask for ROCm's.
"""

import hashlib
import itertools
import struct
from collections.abc import Sequence

_IDENTITY = b"\x7fELF\x02\x01\x01"
_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_DYNAMIC = struct.Struct("<qQ")
_SYMBOL_SIZE, _ALIGNMENT, _PAGE = 24, 8, 4096

_ET_DYN, _EM_X86_64 = 3, 62
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK, _READ_WRITE = 1, 2, 0x6474E551, 6
_SHT_STRTAB, _SHT_HASH, _SHT_DYNAMIC, _SHT_DYNSYM, _SHF_WRITE, _SHF_ALLOC = 3, 5, 6, 11, 1, 2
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
_SYMBOLS, _HASH, _STRINGS, _ENTRIES, _NAMES = range(1, 6)
_SEGMENT_COUNT = 3


def finder_name(needed: Sequence[str], runpath: Sequence[str]) -> str:
    """The loader takes libraries of one name for the same, so the name follows from the content."""
    return f"libfind_rocm-{hashlib.sha256(' '.join([*needed, *runpath]).encode()).hexdigest()[:8]}.so"


def finder_content(needed: Sequence[str], runpath: Sequence[str]) -> bytes:
    strings, offsets = _string_table([*needed, finder_name(needed, runpath), ":".join(runpath)])
    names, name_offsets = _string_table([".dynsym", ".hash", ".dynstr", ".dynamic", ".shstrtab"])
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
        *zip([*[_DT_NEEDED] * len(needed), _DT_SONAME, _DT_RUNPATH], offsets, strict=True),
        # Only the null symbol, in a hash table with one empty bucket.
        (_DT_SYMTAB, add_section(bytes(_SYMBOL_SIZE), _SHT_DYNSYM, _SHF_ALLOC, _STRINGS, 1, _SYMBOL_SIZE)),
        (_DT_HASH, add_section(struct.pack("<4I", 1, 1, 0, 0), _SHT_HASH, _SHF_ALLOC, _SYMBOLS, 0, 4)),
        (_DT_STRTAB, add_section(strings, _SHT_STRTAB, _SHF_ALLOC)),
        (_DT_STRSZ, len(strings)),
        (_DT_SYMENT, _SYMBOL_SIZE),
        (0, 0),
    ]
    table = b"".join(itertools.starmap(_DYNAMIC.pack, entries))
    dynamic = add_section(table, _SHT_DYNAMIC, _SHF_ALLOC | _SHF_WRITE, _STRINGS, 0, _DYNAMIC.size)
    loaded = add_section(names, _SHT_STRTAB, 0)

    sizes = (_HEADER.size, _SEGMENT.size, _SEGMENT_COUNT, _SECTION.size, len(headers))
    start = [
        _HEADER.pack(_IDENTITY, _ET_DYN, _EM_X86_64, 1, 0, _HEADER.size, len(content), 0, *sizes, _NAMES),
        _SEGMENT.pack(_PT_LOAD, _READ_WRITE, 0, 0, 0, loaded, loaded, _PAGE),
        _SEGMENT.pack(_PT_DYNAMIC, _READ_WRITE, dynamic, dynamic, dynamic, len(table), len(table), _ALIGNMENT),
        # Without it the library would ask for an executable stack, which glibc 2.41 refuses.
        _SEGMENT.pack(_PT_GNU_STACK, _READ_WRITE, 0, 0, 0, 0, 0, 0),
    ]
    return b"".join([*start, content[sum(map(len, start)) :], *headers])


def _string_table(texts: Sequence[str]) -> tuple[bytes, list[int]]:
    """Returns the table, and the offset of each text in it."""
    parts = [f"{text}\0".encode() for text in ["", *texts]]
    return b"".join(parts), list(itertools.accumulate(map(len, parts[:-1])))
