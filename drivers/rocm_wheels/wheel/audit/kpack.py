"""Reads TheRock's kpack archives, and the marker of a binary whose GPU code was moved into them."""

import contextlib
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import msgpack

from rocm_wheels.wheel.audit.code_objects import Group, read_code_object, wrong_labels
from rocm_wheels.wheel.audit.streams import from_zstd, zstd_frame
from rocm_wheels.wheel.regions import FormatError, Region, exactly, reserve, spooled

MAGIC = b"KPAK"
MARKER_SECTIONS = (".rocm_kpack_ref", ".kpackrf")
MAX_ENTRIES = 500_000
_MAX_CONTENTS_BYTES = 32 << 20
_MAX_SEARCH_PATHS = 64
_VERSION = 1
# The version, and the offset of the table of contents.
_HEADER = struct.Struct("<4xIQ")
_NUMBER = struct.Struct("<I")

Value = TypeVar("Value")


@dataclass(frozen=True)
class Marker:
    # The binary's name in the archives.
    owner: str
    # Relative to the binary. @GFXARCH@ stands for a target.
    search_paths: list[str]


def read_marker(section: Region) -> Marker:
    marker = _unpack(section)
    paths = _field(marker, "kpack_search_paths", list)
    if len(paths) > _MAX_SEARCH_PATHS or not all(isinstance(path, str) for path in paths):
        raise FormatError(f"the kpack marker should have at most {_MAX_SEARCH_PATHS} search paths, all text")
    return Marker(_field(marker, "kernel_name", str), paths)


def read_kpack(data: Region) -> Iterator[Group]:
    version, offset = data.unpack(_HEADER, 0, "the kpack header")
    if version != _VERSION:
        raise FormatError(f"the kpack version {version} is unknown")
    contents = _unpack(data.rest(offset, "the kpack table"))
    binaries = _field(contents, "toc", dict)
    scheme = contents.get("compression_scheme", "none")
    if scheme not in ("none", "zstd-per-kernel"):
        raise FormatError(f"the kpack compression {scheme!r:.40} is unknown")
    blobs = _plain_blobs(data, contents) if scheme == "none" else _frames(data, contents)
    for key in binaries:
        for label, entry in _field(binaries, key, dict).items():
            if not 0 <= (ordinal := _field(entry, "ordinal", int)) < len(blobs):
                raise FormatError(f"the kpack table refers to entry {ordinal}, and there are {len(blobs)}")
            blob = blobs[ordinal]
            with contextlib.nullcontext(blob) if scheme == "none" else _decompressed(blob) as content:
                code = read_code_object(content)
                untrue = wrong_labels(label, code) if str(label).startswith("gfx") else []
                yield Group([code] if code else [], untrue, owner=str(key).partition("#")[0])


def _plain_blobs(data: Region, contents: object) -> list[Region]:
    blobs = _field(contents, "blobs", list)
    return [data.part(_field(blob, "offset", int), _field(blob, "size", int), "a kpack entry") for blob in blobs]


def _frames(data: Region, contents: object) -> list[Region]:
    offset = _field(contents, "zstd_offset", int)
    (count,) = data.unpack(_NUMBER, offset, "the kpack data")
    if count > MAX_ENTRIES:
        raise FormatError(f"it has {count} entries, over the limit of {MAX_ENTRIES}")
    frames = []
    offset += _NUMBER.size
    for _ in range(count):
        (size,) = data.unpack(_NUMBER, offset, "a kpack entry")
        frames.append(data.part(offset + _NUMBER.size, size, "a kpack entry"))
        offset += _NUMBER.size + size
    return frames


def _decompressed(blob: Region) -> contextlib.AbstractContextManager[Region]:
    frame, size = zstd_frame(blob)
    reserve(size, blob.budget)
    return spooled(exactly(size, from_zstd(frame)), size, blob.budget)


def _unpack(data: Region) -> Any:
    """Reads one value. Padding may follow it."""
    if data.size > _MAX_CONTENTS_BYTES:
        raise FormatError(f"the kpack table has {data.size} bytes, over the limit of {_MAX_CONTENTS_BYTES >> 20} MiB")
    containers = 0

    def counted(value: Any) -> Any:
        # Limit the number of containers, since one byte of MessagePack can become a hundred in Python.
        nonlocal containers
        if (containers := containers + 1) > 4 * MAX_ENTRIES:
            raise FormatError(f"the kpack table is over the limit of {MAX_ENTRIES} entries")
        return value

    data.budget.spend(64 * data.size)
    limit = min(data.size, MAX_ENTRIES)
    unpacker = msgpack.Unpacker(object_hook=counted, list_hook=counted, max_array_len=limit, max_map_len=limit)
    try:
        unpacker.feed(data.whole("the kpack table"))
        return unpacker.unpack()
    except (ValueError, msgpack.UnpackException) as error:
        raise FormatError(f"the kpack table is damaged ({str(error) or type(error).__name__})") from error


def _field(table: object, key: str, kind: type[Value]) -> Value:
    value = table.get(key) if isinstance(table, dict) else None
    if not isinstance(value, kind):
        raise FormatError(f"the kpack table has no valid {key!r:.80}")
    return value
