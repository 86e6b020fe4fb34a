"""Bounded access to untrusted bytes. Every parser reads through a Region, and so keeps to the limits."""

import contextlib
import io
import mmap
import struct
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

CHUNK_BYTES = 1 << 20
MAX_TABLE_BYTES = 128 << 20
MAX_FILE_BYTES = 32 << 30
FREE_WORK_BYTES = 4 << 30
MAX_EXPANSION = 500
# What each step of a parser is charged to the budget: it takes about as long as unpacking this many bytes.
STEP_BYTES = 1024
_MAX_BYTES_IN_MEMORY = 16 << 20
_MAX_NAME_BYTES = 1 << 20


class FormatError(Exception):
    """The bytes are not what their magic number promised, or are over a limit."""


class Budget:
    """How much one wheel may make us unpack and read, at all levels together."""

    def __init__(self, wheel_bytes: int) -> None:
        self._left = FREE_WORK_BYTES + MAX_EXPANSION * wheel_bytes
        self._is_cancelled = False

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0 or self._is_cancelled:
            raise FormatError(
                f"the wheel expands past the limit of {FREE_WORK_BYTES >> 30} GiB plus {MAX_EXPANSION} times its size"
            )

    def cancel(self) -> None:
        """Stops the other threads at their next read."""
        self._is_cancelled = True


class Region:
    """A range of a file or of memory. Threads may share one."""

    __slots__ = ("_fetch", "_start", "budget", "size")

    def __init__(self, fetch: Callable[[int, int], bytes], start: int, size: int, budget: Budget) -> None:
        self._fetch = fetch
        self._start = start
        self.size = size
        self.budget = budget

    @staticmethod
    def of_bytes(content: bytes | mmap.mmap, budget: Budget) -> "Region":
        return Region(lambda offset, size: content[offset : offset + size], 0, len(content), budget)

    @staticmethod
    def of_file(file: IO[bytes], budget: Budget) -> "Region":
        lock = threading.Lock()

        def fetch(offset: int, size: int) -> bytes:
            with lock:
                file.seek(offset)
                content = file.read(size)
            if len(content) != size:
                raise FormatError("the file shrank while it was read")
            return content

        return Region(fetch, 0, file.seek(0, io.SEEK_END), budget)

    def part(self, offset: int, size: int, what: str) -> "Region":
        self._check(offset, size, what)
        return Region(self._fetch, self._start + offset, size, self.budget)

    def rest(self, offset: int, what: str) -> "Region":
        return self.part(offset, self.size - offset, what)

    def read(self, offset: int, size: int, what: str) -> bytes:
        self._check(offset, size, what)
        if size > MAX_TABLE_BYTES:
            raise FormatError(f"{what} has {size} bytes, over the limit of {MAX_TABLE_BYTES >> 20} MiB")
        self.budget.spend(size + STEP_BYTES)
        return self._fetch(self._start + offset, size)

    def whole(self, what: str) -> bytes:
        return self.read(0, self.size, what)

    def peek(self, offset: int, size: int) -> bytes:
        """Reads as much of a range as there is."""
        return self.read(offset, min(size, self.size - offset), "a range") if offset < self.size else b""

    def unpack(self, layout: struct.Struct, offset: int, what: str) -> tuple[Any, ...]:
        return layout.unpack(self.read(offset, layout.size, what))

    def rows(self, layout: struct.Struct, offset: int, count: int, what: str) -> Iterator[tuple[Any, ...]]:
        table = self.read(offset, count * layout.size, what)
        self.budget.spend(count * STEP_BYTES)
        return layout.iter_unpack(table)

    def string(self, offset: int, what: str) -> str:
        """Reads up to a NUL."""
        for size in (256, _MAX_NAME_BYTES):
            text, end, _ = self.peek(offset, size).partition(b"\0")
            if end:
                return as_name(text)
        raise FormatError(f"{what} has no end")

    def chunks(self, size: int = CHUNK_BYTES) -> Iterator[bytes]:
        return (self.peek(offset, size) for offset in range(0, self.size, size))

    def _check(self, offset: int, size: int, what: str) -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            raise FormatError(f"{what} runs past its end")


class RegionFile(io.RawIOBase):
    """A Region for libraries that want a file."""

    def __init__(self, region: Region, what: str) -> None:
        self._region = region
        self._what = what
        self._offset = 0

    def read(self, size: int | None = -1) -> bytes:
        left = self._region.size - self._offset
        size = left if size is None or size < 0 else min(size, left)
        content = self._region.read(self._offset, size, self._what) if size > 0 else b""
        self._offset += len(content)
        return content

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        offset += (0, self._offset, self._region.size)[whence]
        if offset < 0:
            raise OSError("before the start of the file")
        self._offset = offset
        return offset


@contextlib.contextmanager
def open_region(path: Path) -> Iterator[Region]:
    with path.open("rb") as file:
        yield Region.of_file(file, Budget(path.stat().st_size))


def as_name(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


def reserve(size: int, budget: Budget) -> None:
    """Refuses a stated size before any work is done on it."""
    if size > MAX_FILE_BYTES:
        raise FormatError(f"it expands to {size} bytes, over the limit of {MAX_FILE_BYTES >> 30} GiB")
    budget.spend(size)


def exactly(size: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Passes a stream through, and fails as soon as it is known not to have its stated size."""
    left = size
    for chunk in chunks:
        left -= len(chunk)
        if left < 0:
            break
        yield chunk
    if left:
        raise FormatError(f"it should expand to {size} bytes, and does not")


@contextlib.contextmanager
def spooled(chunks: Iterable[bytes], size: int, budget: Budget) -> Iterator[Region]:
    """Stores a stream so that it can be read in any order. A large one goes to a temporary file."""
    if size <= _MAX_BYTES_IN_MEMORY:
        yield Region.of_bytes(b"".join(chunks), budget)
        return
    with tempfile.TemporaryFile() as file:
        file.writelines(chunks)
        yield Region.of_file(file, budget)
