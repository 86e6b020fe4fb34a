"""Writes reproducible zip files, compressing in parallel and reusing members that are already compressed."""

import stat
import struct
import zipfile
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Self

# A local header, up to the lengths of the name and the extra field that follow it.
_LOCAL_HEADER = struct.Struct("<26xHH")
_UNIX = 3
_LEVEL = 6
_WINDOW_BYTES = 1 << 15
# Content is cut at fixed offsets, so the stream is the same for any number of jobs.
_CHUNK_BYTES = 1 << 22
_WAITING_PER_JOB = 8


class ZipWriter:
    """Gives each member the date 1980-01-01 and the mode 644 or 755. Use it in a `with`, which flushes it."""

    def __init__(self, archive: zipfile.ZipFile, *, jobs: int, compress: bool) -> None:
        assert archive.fp
        self._archive = archive
        self._file = archive.fp
        self._jobs = jobs
        self._method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
        self._pool = ThreadPoolExecutor(jobs)
        # Members that fit in one chunk, which are being compressed in parallel.
        self._waiting: deque[tuple[zipfile.ZipInfo, Future[bytes]]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._pool:
            if not failure:
                self._write_waiting()

    def copy(self, name: str, source: zipfile.ZipFile, old: zipfile.ZipInfo, *, executable: bool) -> None:
        """Copies another zip file's member, reusing its stored bytes unless they still need to be compressed."""
        if old.compress_type not in (zipfile.ZIP_DEFLATED, self._method):
            with source.open(old) as content:
                self.add(name, content, old.file_size, executable=executable)
            return
        member = _describe(name, old.compress_type, old.file_size, executable)
        member.CRC, member.compress_size = old.CRC, old.compress_size
        self._write_waiting()
        self._write(member, _stream(source, old))

    def add(self, name: str, content: IO[bytes], size: int, *, executable: bool) -> None:
        member = _describe(name, self._method, size, executable)
        chunks = _checksummed(content, member)
        if self._method == zipfile.ZIP_DEFLATED and size <= _CHUNK_BYTES:
            self._waiting.append((member, self._pool.submit(_deflate, b"".join(chunks), b"", zlib.Z_FINISH)))
            self._write_waiting(leave=_WAITING_PER_JOB * self._jobs)
            return
        self._write_waiting()
        stream = self._deflated(chunks) if self._method == zipfile.ZIP_DEFLATED else chunks
        member.compress_size = self._write(member, stream)
        self._file.seek(member.header_offset)
        self._file.write(member.FileHeader(_is_large(size)))
        self._file.seek(self._archive.start_dir)

    def _write_waiting(self, leave: int = 0) -> None:
        while len(self._waiting) > leave:
            member, stream = self._waiting.popleft()
            member.compress_size = len(stream.result())
            self._write(member, [stream.result()])

    def _write(self, member: zipfile.ZipInfo, stream: Iterable[bytes]) -> int:
        """Returns the stream's size."""
        member.header_offset = self._archive.start_dir
        self._archive.filelist.append(member)
        header = self._file.write(member.FileHeader(_is_large(member.file_size)))
        size = sum(map(self._file.write, stream))
        self._archive.start_dir += header + size
        return size

    def _deflated(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        pending: deque[Future[bytes]] = deque()
        window, chunk = b"", next(chunks, b"")
        for following in chunks:
            pending.append(self._pool.submit(_deflate, chunk, window, zlib.Z_SYNC_FLUSH))
            window, chunk = chunk[-_WINDOW_BYTES:], following
            if len(pending) > 2 * self._jobs:
                yield pending.popleft().result()
        pending.append(self._pool.submit(_deflate, chunk, window, zlib.Z_FINISH))
        yield from (part.result() for part in pending)


def _describe(name: str, method: int, size: int, executable: bool) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)
    member.compress_type, member.create_system, member.file_size, member.CRC = method, _UNIX, size, 0
    member.external_attr = (stat.S_IFREG | (0o755 if executable else 0o644)) << 16
    return member


def _stream(source: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    assert source.fp
    source.fp.seek(member.header_offset)
    source.fp.seek(sum(_LOCAL_HEADER.unpack(source.fp.read(_LOCAL_HEADER.size))), 1)
    for start in range(0, member.compress_size, _CHUNK_BYTES):
        yield source.fp.read(min(_CHUNK_BYTES, member.compress_size - start))


def _is_large(size: int) -> bool:
    # Deflating can add a little.
    return size * 1.05 > zipfile.ZIP64_LIMIT


def _checksummed(content: IO[bytes], member: zipfile.ZipInfo) -> Iterator[bytes]:
    while chunk := content.read(_CHUNK_BYTES):
        member.CRC = zlib.crc32(chunk, member.CRC)
        yield chunk


def _deflate(chunk: bytes, window: bytes, ending: int) -> bytes:
    stream = zlib.compressobj(_LEVEL, wbits=-zlib.MAX_WBITS, zdict=window)
    return stream.compress(chunk) + stream.flush(ending)
