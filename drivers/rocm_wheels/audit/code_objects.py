"""Finds AMD GPU code objects in offload bundles, and reads their targets."""

import struct
import zlib
from collections.abc import Iterator

import zstandard

from rocm_wheels.gpu_table import processors_by_machine

MAX_BUNDLE_BYTES = 4 << 30
MAX_BUNDLE_ENTRIES = 1024

ELF_MAGIC = b"\x7fELF"
BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_MAGIC = b"CCOB"
_EM_AMDGPU = 224
_FIRST_ABI_WITH_TARGET_IDS = 2
# The layout of a compressed bundle's sizes and hash, by version. The first has no total size.
_COMPRESSED_HEADERS = {1: struct.Struct("<IQ"), 2: struct.Struct("<IIQ"), 3: struct.Struct("<QQQ")}
_ZLIB, _ZSTD = 0, 1
_SIGNS = {2: "-", 3: "+"}


class FormatError(Exception):
    """The bytes are not what their magic number promised."""


def code_object_target(content: bytes | memoryview) -> str | None:
    """Returns the target ID that an AMD code object states of itself, or None for other content."""
    header = bytes(content[:52])
    if len(header) < 52 or header[:4] != ELF_MAGIC or struct.unpack_from("<H", header, 18)[0] != _EM_AMDGPU:
        return None
    (flags,) = struct.unpack_from("<I", header, 48)
    target = processors_by_machine().get(flags & 0xFF, f"unknown-{flags & 0xFF:#x}")
    for feature, shift in (("sramecc", 10), ("xnack", 8)):
        if header[8] >= _FIRST_ABI_WITH_TARGET_IDS and (sign := _SIGNS.get(flags >> shift & 3)):
            target += f":{feature}{sign}"
    return target


def bundled_targets(section: bytes) -> Iterator[str]:
    """Yields the target of each code object in a run of bundles with zero padding between them."""
    view = memoryview(section)
    offset = 0
    try:
        while (offset := _skip_padding(section, offset)) < len(section):
            if section.startswith(COMPRESSED_MAGIC, offset):
                bundle, length = _decompress(view[offset:])
                payloads, _ = _entries(memoryview(bundle))
            else:
                payloads, length = _entries(view[offset:])
            yield from filter(None, map(code_object_target, payloads))
            offset += length
    except (FormatError, struct.error, zlib.error, zstandard.ZstdError) as error:
        raise FormatError(f"the offload bundle at offset {offset} is damaged ({error})") from error


def _skip_padding(section: bytes, offset: int) -> int:
    while (page := section[offset : offset + 4096]) and page[0] == 0:
        offset += len(page) - len(page.lstrip(b"\0"))
    return offset


def _entries(bundle: memoryview) -> tuple[list[memoryview], int]:
    """Returns a plain bundle's payloads, and its length."""
    if bundle[: len(BUNDLE_MAGIC)] != BUNDLE_MAGIC:
        raise FormatError("unknown magic number")
    (count,) = struct.unpack_from("<Q", bundle, len(BUNDLE_MAGIC))
    if count > MAX_BUNDLE_ENTRIES:
        raise FormatError(f"{count} entries, over the limit of {MAX_BUNDLE_ENTRIES}")
    cursor = length = len(BUNDLE_MAGIC) + 8
    payloads = []
    for _ in range(count):
        start, size, label_length = struct.unpack_from("<QQQ", bundle, cursor)
        cursor += 24 + label_length
        length = max(length, cursor, start + size)
        if length > len(bundle):
            raise FormatError("an entry runs past its end")
        payloads.append(bundle[start : start + size])
    return payloads, length


def _decompress(data: memoryview) -> tuple[bytes, int]:
    """Returns the plain bundle inside a compressed one, and the compressed one's length."""
    version, method = struct.unpack_from("<HH", data, 4)
    if version not in _COMPRESSED_HEADERS or method not in (_ZLIB, _ZSTD):
        raise FormatError(f"unknown version {version} or compression {method}")
    header = _COMPRESSED_HEADERS[version]
    *total, size, _ = header.unpack_from(data, 8)
    if size > MAX_BUNDLE_BYTES:
        raise FormatError(f"{size} bytes, over the limit of {MAX_BUNDLE_BYTES >> 30} GiB")
    decompressor = zlib.decompressobj() if method == _ZLIB else zstandard.ZstdDecompressor().decompressobj()
    end = min([*total, len(data)])
    cursor = 8 + header.size
    bundle = bytearray()
    # Small steps stop a stream that expands past its stated size before it fills the memory.
    while not decompressor.eof and cursor < end and len(bundle) <= size:
        step = data[cursor : min(cursor + 4096, end)]
        bundle += decompressor.decompress(step)
        cursor += len(step)
    if not decompressor.eof or len(bundle) != size:
        raise FormatError(f"it should expand to {size} bytes, and does not")
    return bytes(bundle), cursor - len(decompressor.unused_data)
