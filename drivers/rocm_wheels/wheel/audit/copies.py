"""Finds libraries that a wheel holds more than once. A wheel has no links, so back ends copy what they point to."""

import posixpath
import zipfile
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from rocm_wheels.wheel.audit.binaries import Binary
from rocm_wheels.wheel.audit.findings import Code, Finding, listed, size_text
from rocm_wheels.wheel.audit.members import LIBRARY_NAME
from rocm_wheels.wheel.audit.streams import fast_zlib

# Compare only these sections, since copies in different folders are given different search paths.
_CONTENT = (".text", ".rodata", ".data", ".hip_fatbin")
_MIN_BYTES_WITHOUT_A_SONAME = 64 << 10


def _stem(member: str) -> str:
    return posixpath.basename(member).partition(".so")[0]


class Copies:
    def __init__(self, members: Iterable[str]) -> None:
        self._stems = Counter(_stem(member) for member in members if ".so" in member)
        self._groups: dict[Hashable, list[zipfile.ZipInfo]] = {}

    def add(self, member: zipfile.ZipInfo, binary: Binary) -> None:
        soname = binary.linkage.soname
        if not LIBRARY_NAME.search(member.filename) or binary.linkage.forwards_to:
            return
        if soname and self._stems[_stem(member.filename)] > 1 and (sections := binary.named(*_CONTENT)):
            crc = 0
            for chunk in (chunk for section in sections for chunk in section.chunks()):
                crc = fast_zlib.crc32(chunk, crc)
            self._groups.setdefault((soname, crc, *(it.size for it in sections)), []).append(member)
        elif soname or member.file_size >= _MIN_BYTES_WITHOUT_A_SONAME:
            self._groups.setdefault((member.CRC, member.file_size), []).append(member)

    def findings(self) -> Iterator[Finding]:
        groups = [sorted(group, key=lambda it: it.filename) for group in self._groups.values() if len(group) > 1]
        for first, *others in sorted(groups, key=lambda group: group[0].filename):
            unpacked, packed = sum(it.file_size for it in others), sum(it.compress_size for it in others)
            message = (
                f"{first.filename} is also there as {listed(it.filename for it in others)}. "
                f"That wastes {size_text(unpacked)} once installed, and {size_text(packed)} of the download."
            )
            yield Finding(Code.DUPLICATE_LIBRARY, message, first.filename, is_fault=False)
