"""Writes an ELF shared library that has no code, and only makes the dynamic loader load other libraries."""

import itertools
import struct
from collections.abc import Sequence

from rocm_wheels.wheel import elf

_IDENTITY = elf.MAGIC + b"\x02\x01\x01"
_ALIGNMENT, _PAGE = 8, 4096
_READ_WRITE, _SHF_WRITE, _SHF_ALLOC, _SHN_ABS = 6, 1, 2, 0xFFF1
# The sections' numbers, in the order of the file.
_SYMBOLS, _HASH, _STRINGS, _ENTRIES, _NAMES, _ELSEWHERE = range(1, 7)
_SEGMENT_COUNT = 3


def codeless_library(
    soname: str, needed: Sequence[str], runpath: Sequence[str] = (), exports: Sequence[elf.Symbol] = ()
) -> bytes:
    """Returns the library's bytes.

    Linkers see the `exports`. The loader does not, since the hash table is empty, so it finds them in `needed`.
    """
    tags = [*[elf.DT_NEEDED] * len(needed), elf.DT_SONAME, *[elf.DT_RUNPATH] * bool(runpath)]
    texts = [*needed, soname, *[":".join(runpath)] * bool(runpath)]
    strings, offsets = _string_table([*texts, *(it.name for it in exports)])
    symbols = bytes(elf.SYMBOL.size) + b"".join(
        elf.SYMBOL.pack(name, it.info, it.other, _SHN_ABS if it.section == _SHN_ABS else _ELSEWHERE, it.value, it.size)
        for name, it in zip(offsets[len(texts) :], exports, strict=True)
    )
    empty_hash_table = struct.pack("<3I", 1, len(exports) + 1, 0) + bytes(4 * (len(exports) + 1))
    names, name_offsets = _string_table(
        [".dynsym", ".hash", ".dynstr", ".dynamic", ".shstrtab", *[".bss"] * bool(exports)]
    )
    content = bytearray(elf.HEADER.size + _SEGMENT_COUNT * elf.SEGMENT.size)
    headers = [bytes(elf.SECTION.size)]

    def add_section(data: bytes, kind: int, flags: int, link: int = 0, info: int = 0, entry_size: int = 0) -> int:
        """Returns its offset, which is also its address."""
        start, name = len(content), name_offsets[len(headers) - 1]
        address = start if flags else 0
        headers.append(
            elf.SECTION.pack(name, kind, flags, address, start, len(data), link, info, _ALIGNMENT, entry_size)
        )
        content.extend(data + bytes(-len(data) % _ALIGNMENT))
        return start

    entries = [
        *zip(tags, offsets[: len(tags)], strict=True),
        (elf.DT_SYMTAB, add_section(symbols, elf.SHT_DYNSYM, _SHF_ALLOC, _STRINGS, 1, elf.SYMBOL.size)),
        (elf.DT_HASH, add_section(empty_hash_table, elf.SHT_HASH, _SHF_ALLOC, _SYMBOLS, 0, 4)),
        (elf.DT_STRTAB, add_section(strings, elf.SHT_STRTAB, _SHF_ALLOC)),
        (elf.DT_STRSZ, len(strings)),
        (elf.DT_SYMENT, elf.SYMBOL.size),
        (0, 0),
    ]
    table = b"".join(itertools.starmap(elf.DYNAMIC.pack, entries))
    dynamic = add_section(table, elf.SHT_DYNAMIC, _SHF_ALLOC | _SHF_WRITE, _STRINGS, 0, elf.DYNAMIC.size)
    loaded = add_section(names, elf.SHT_STRTAB, 0)
    if exports:
        # A linker wants each symbol to lie in a section, and takes a variable's alignment from it.
        size = max(it.value + it.size for it in exports)
        flags = _SHF_ALLOC | _SHF_WRITE
        headers.append(elf.SECTION.pack(name_offsets[-1], elf.SHT_NOBITS, flags, 0, len(content), size, 0, 0, 64, 0))

    sizes = (elf.HEADER.size, elf.SEGMENT.size, _SEGMENT_COUNT, elf.SECTION.size, len(headers))
    start = [
        elf.HEADER.pack(_IDENTITY, elf.ET_DYN, elf.EM_X86_64, 1, 0, elf.HEADER.size, len(content), 0, *sizes, _NAMES),
        elf.SEGMENT.pack(elf.PT_LOAD, _READ_WRITE, 0, 0, 0, loaded, loaded, _PAGE),
        elf.SEGMENT.pack(elf.PT_DYNAMIC, _READ_WRITE, dynamic, dynamic, dynamic, len(table), len(table), _ALIGNMENT),
        # Without PT_GNU_STACK the library would ask for an executable stack, which glibc 2.41 refuses.
        elf.SEGMENT.pack(elf.PT_GNU_STACK, _READ_WRITE, 0, 0, 0, 0, 0, 0),
    ]
    return b"".join([*start, content[sum(map(len, start)) :], *headers])


def _string_table(texts: Sequence[str]) -> tuple[bytes, list[int]]:
    """Returns the table, and the offset of each text in it."""
    parts = [f"{text}\0".encode() for text in ["", *texts]]
    return b"".join(parts), list(itertools.accumulate(map(len, parts[:-1])))
