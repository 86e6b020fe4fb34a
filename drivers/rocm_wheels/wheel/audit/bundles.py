"""Reads clang's offload bundles, plain and compressed."""

import hashlib
import re
import struct
import zlib
from collections.abc import Generator, Iterator

from rocm_wheels.wheel.audit.code_objects import SPIRV, CodeObject, Group, read_code_object, wrong_labels
from rocm_wheels.wheel.audit.streams import INPUT_BYTES, from_zstd, inflated, zstd_frame
from rocm_wheels.wheel.audit.zips import observed
from rocm_wheels.wheel.regions import MAX_TABLE_BYTES, FormatError, Region, as_name, exactly, reserve, spooled

MAX_ENTRIES = 1024
MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_MAGIC = b"CCOB"
_MAX_LABEL_BYTES = 1024
_HEADER = struct.Struct("<24sQ")
# The payload's offset and size, and the length of the label that follows.
_ENTRY = struct.Struct("<QQQ")
_VERSION_AND_METHOD = struct.Struct("<4xHH")
# For each version: the total size (not in version 1), the uncompressed size, and the first bytes of the MD5.
_COMPRESSED_HEADERS = {1: struct.Struct("<8xI8s"), 2: struct.Struct("<8xII8s"), 3: struct.Struct("<8xQQ8s")}
_ZLIB, _ZSTD = 0, 1
_TARGET_IN_LABEL = re.compile(r"-(gfx.*)")
_PAGE_BYTES = 4096


def read_bundles(section: Region) -> Iterator[Group]:
    """Reads consecutive bundles by their sizes. Searching for the magic number could match compressed data."""
    if section.size and _after_padding(section, 0) == section.size:
        raise FormatError("its section of offload bundles holds only zeros")
    offset = 0
    try:
        while (offset := _after_padding(section, offset)) < section.size:
            data = section.rest(offset, "a bundle")
            if data.peek(0, len(COMPRESSED_MAGIC)) == COMPRESSED_MAGIC:
                offset += yield from _read_compressed(data)
            else:
                group, length = _read_plain(data)
                yield group
                offset += length
    except FormatError as error:
        raise FormatError(f"in the offload bundle at offset {offset}, {error}") from error


def _after_padding(section: Region, offset: int) -> int:
    while (page := section.peek(offset, _PAGE_BYTES)) and page[0] == 0:
        offset += len(page) - len(page.lstrip(b"\0"))
    return offset


def _require_padding(data: Region, start: int, end: int) -> None:
    """Requires a gap to be all zeros, since other bytes could be a bundle that a wrong size or offset hides."""
    gap = data.part(start, end - start, "the padding")
    if _after_padding(gap, 0) < gap.size:
        raise FormatError(f"the bytes from {start} to {end} belong to nothing, and are not zeros")


def _read_plain(data: Region) -> tuple[Group, int]:
    """Returns the bundle at the start of `data`, and its length."""
    magic, count = data.unpack(_HEADER, 0, "the header")
    if magic != MAGIC:
        raise FormatError("the magic number is unknown")
    if count > MAX_ENTRIES:
        raise FormatError(f"there are {count} entries, over the limit of {MAX_ENTRIES}")
    cursor = _HEADER.size
    extents = set()
    objects, untrue = [], []
    name_bytes = 0
    for _ in range(count):
        start, size, label_size = data.unpack(_ENTRY, cursor, "an entry")
        if label_size > _MAX_LABEL_BYTES:
            raise FormatError(f"a label has {label_size} bytes, over the limit of {_MAX_LABEL_BYTES}")
        label = as_name(data.read(cursor + _ENTRY.size, label_size, "an entry"))
        cursor += _ENTRY.size + label_size
        payload = data.part(start, size, "an entry")
        if size:
            extents.add((start, start + size))
        if code := read_code_object(payload):
            if payload.peek(_after_padding(payload, code.length), len(MAGIC)).startswith((MAGIC, COMPRESSED_MAGIC)):
                raise FormatError("an entry runs into the next bundle")
            objects.append(code)
            name_bytes += sum(len(name) + 64 for name in code.kernels)
            if name_bytes > 4 * MAX_TABLE_BYTES:
                raise FormatError(f"the kernels' names are over the limit of {4 * MAX_TABLE_BYTES >> 20} MiB")
        elif size and label.endswith(SPIRV):
            objects.append(CodeObject(SPIRV, (), payload))
        if stated := _TARGET_IN_LABEL.search(label):
            untrue += wrong_labels(stated[1], code)
    for start, end in sorted(extents):
        if start < cursor:
            raise FormatError("its entries overlap")
        _require_padding(data, cursor, start)
        cursor = end
    return Group(objects, untrue), cursor


def _read_compressed(data: Region) -> Generator[Group, None, int]:
    """Yields the bundle at the start of `data`, and returns its length."""
    version, method = data.unpack(_VERSION_AND_METHOD, 0, "the header")
    if version not in _COMPRESSED_HEADERS or method not in (_ZLIB, _ZSTD):
        raise FormatError(f"the version {version} or the compression {method} is unknown")
    header = _COMPRESSED_HEADERS[version]
    *total, size, stated_hash = data.unpack(header, 0, "the header")
    reserve(size, data.budget)
    stream = data.part(header.size, (total[0] if total else data.size) - header.size, "its compressed data")
    digest = hashlib.md5(usedforsecurity=False)
    decompressor = zlib.decompressobj()
    fed: list[int] = []
    if method == _ZSTD:
        frame, _ = zstd_frame(stream)
        fed.append(frame.size)
        chunks = from_zstd(frame)
    else:
        chunks = inflated(observed(stream.chunks(INPUT_BYTES), lambda chunk: fed.append(len(chunk))), decompressor)
    with spooled(observed(exactly(size, chunks), digest.update), size, data.budget) as plain:
        if stated_hash != digest.digest()[:8] and any(stated_hash):
            raise FormatError("the content does not have the hash that the header states")
        group, length = _read_plain(plain)
        _require_padding(plain, length, plain.size)
        yield group
    end = header.size + sum(fed) - len(decompressor.unused_data)
    if total:
        _require_padding(data, end, total[0])
    return end
