"""Merges the AOTriton image files that the builds for different GPUs leave under the same name.

The processors of a pack, such as gfx11xx, share their image files. An .aks2 file is a compressed set of kernels, and
each kernel's name ends in its processor. From 0.13 the .aks2 files lie in uncompressed zip files. The library looks
kernels up by name, so the union equals what one build for all the processors would have given.
"""

import io
import json
import lzma
import struct
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

# The magic, the size when decompressed, the number of kernels and the size of their directory.
_HEADER = struct.Struct("<4sIII")
_MAGIC = b"AKS2"
# Shared memory, threads, the code's offset and size, and the length of the name that follows.
_ENTRY = struct.Struct("<IIIII")
_SIGNATURE = "__signature__"

Value = TypeVar("Value")


class CannotJoin(Exception):
    """The copies of a file cannot be merged. The message says why."""


@dataclass(frozen=True)
class _Kernel:
    shared_memory: int
    threads: int
    code: bytes


def join_files(name: str, copies: Sequence[bytes]) -> bytes:
    if len(set(copies)) == 1:
        return copies[0]
    try:
        if name.endswith(".aks2"):
            return _join_kernels(copies)
        if name.endswith(".zip"):
            return _join_zips(copies)
        if name.endswith(f"/{_SIGNATURE}"):
            return (
                json.dumps(_join_values(_SIGNATURE, [json.loads(copy) for copy in copies]), indent=2) + "\n"
            ).encode()
    except (struct.error, lzma.LZMAError, zipfile.BadZipFile, ValueError) as error:
        raise CannotJoin(f"a copy is damaged, or in a format that is not known here ({error})") from error
    except zipfile.LargeZipFile as error:
        raise CannotJoin("together they are over the limit of 2 GiB or 65,535 members") from error
    raise CannotJoin("their bytes differ")


def _grouped(tables: Sequence[Mapping[str, Value]]) -> dict[str, list[Value]]:
    return {key: [table[key] for table in tables if key in table] for key in sorted(set().union(*tables))}


def _agreed(what: str, values: Sequence[Value]) -> Value:
    if any(value != values[0] for value in values):
        raise CannotJoin(f"they disagree on {what}")
    return values[0]


def _join_values(key: str, values: Sequence[Any]) -> Any:
    """Merges __signature__ files, which record the source, Triton and the tuning tables. No library reads them."""
    if all(isinstance(value, dict) for value in values):
        return {inner: _join_values(inner, group) for inner, group in _grouped(values).items()}
    return _agreed(key, values)


def _join_zips(copies: Sequence[bytes]) -> bytes:
    tables = []
    for copy in copies:
        with zipfile.ZipFile(io.BytesIO(copy)) as archive:
            tables.append({name: archive.read(name) for name in archive.namelist()})
    buffer = io.BytesIO()
    # The library's reader knows neither compression nor ZIP64.
    with zipfile.ZipFile(buffer, "w", allowZip64=False) as archive:
        for name, group in _grouped(tables).items():
            archive.writestr(zipfile.ZipInfo(name), group[0] if len(set(group)) == 1 else _join_kernels(group))
    return buffer.getvalue()


def _join_kernels(copies: Sequence[bytes]) -> bytes:
    groups = _grouped([_read_kernels(copy) for copy in copies])
    directory, code = bytearray(), bytearray()
    for name, group in groups.items():
        kernel = _agreed(f"the kernel {name}", group)
        ended = name.encode() + b"\0"
        directory += _ENTRY.pack(kernel.shared_memory, kernel.threads, len(code), len(kernel.code), len(ended)) + ended
        code += kernel.code
    return _HEADER.pack(_MAGIC, len(directory) + len(code), len(groups), len(directory)) + lzma.compress(
        directory + code
    )


def _read_kernels(file: bytes) -> dict[str, _Kernel]:
    magic, size, count, directory_size = _HEADER.unpack_from(file)
    if magic != _MAGIC:
        raise ValueError(f"it starts with {magic!r}")
    content = lzma.decompress(file[_HEADER.size :])
    kernels = {}
    position = 0
    for _ in range(count):
        shared_memory, threads, offset, code_size, name_size = _ENTRY.unpack_from(content, position)
        position += _ENTRY.size + name_size
        name = content[position - name_size : position - 1].decode()
        start = directory_size + offset
        if start + code_size > size:
            raise ValueError(f"the kernel {name} runs past its end")
        kernels[name] = _Kernel(shared_memory, threads, content[start : start + code_size])
    if (position, len(content)) != (directory_size, size):
        raise ValueError("its sizes do not add up")
    return kernels
