"""Decompresses in small steps, so that no stream can fill the memory."""

import lzma
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import zstandard

from rocm_wheels.wheel.regions import CHUNK_BYTES, FormatError, Region, RegionFile

fast_zlib: Any
try:
    from isal import isal_zlib as fast_zlib
except ImportError:
    fast_zlib = zlib

INPUT_BYTES = 128 << 10
_MAX_XZ_MEMORY = 256 << 20
_CUT_SHORT = "its compressed data is cut short"
_ZSTD_RUN_BLOCK = 1


def _damaged(error: Exception) -> FormatError:
    return FormatError(f"its compressed data is damaged ({error})")


def inflated(chunks: Iterable[bytes], decompressor: Any) -> Iterator[bytes]:
    try:
        for chunk in chunks:
            pending = chunk
            while not decompressor.eof and (output := decompressor.decompress(pending, CHUNK_BYTES)):
                yield output
                pending = decompressor.unconsumed_tail
            if decompressor.eof:
                return
    except (zlib.error, fast_zlib.error) as error:
        raise _damaged(error) from error
    raise FormatError(_CUT_SHORT)


def from_xz(data: Region) -> Iterator[bytes]:
    decompressor = lzma.LZMADecompressor(lzma.FORMAT_XZ, _MAX_XZ_MEMORY)
    chunks = data.chunks(INPUT_BYTES)
    try:
        while not decompressor.eof:
            chunk = next(chunks, None) if decompressor.needs_input else b""
            if chunk is None:
                raise FormatError(_CUT_SHORT)
            yield decompressor.decompress(chunk, CHUNK_BYTES)
    except lzma.LZMAError as error:
        raise _damaged(error) from error


def from_zstd(frame: Region) -> Iterator[bytes]:
    source: Any = RegionFile(frame, "a zstd frame")
    try:
        yield from zstandard.ZstdDecompressor().read_to_iter(source, INPUT_BYTES, CHUNK_BYTES // 8)
    except zstandard.ZstdError as error:
        raise _damaged(error) from error


def zstd_frame(data: Region) -> tuple[Region, int]:
    """Returns the frame at the start of `data`, and the size that it states of its content."""
    header = data.peek(0, 18)
    try:
        facts = zstandard.get_frame_parameters(header)
        offset = zstandard.frame_header_size(header)
    except zstandard.ZstdError as error:
        raise _damaged(error) from error
    # zstandard's bounded readers do not tell where a frame ends, so step over its blocks.
    is_last = False
    while not is_last:
        block = int.from_bytes(data.read(offset, 3, "its compressed data"), "little")
        is_last = bool(block & 1)
        offset += 3 + (1 if block >> 1 & 3 == _ZSTD_RUN_BLOCK else block >> 3)
    return data.part(0, offset + 4 * facts.has_checksum, "its compressed data"), facts.content_size
