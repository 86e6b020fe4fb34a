"""Writes zip files whose bytes follow from their members alone. zipfile would compress gigabytes again, on one core."""

import stat
import struct
import zipfile
import zlib
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO

# A local header, up to the lengths of the name and the extra field that follow it.
_LOCAL_HEADER = struct.Struct("<26xHH")
_UNIX = 3
_LEVEL = 6
_WINDOW_BYTES = 1 << 15
# Content is cut at fixed offsets, so the stream is the same for any number of jobs.
_CHUNK_BYTES = 1 << 22


class ZipWriter:
    """Every member is a plain file of 1980-01-01, with the mode 644 or 755."""

    def __init__(self, archive: zipfile.ZipFile, *, jobs: int, compress: bool) -> None:
        assert archive.fp
        self._archive = archive
        self._file = archive.fp
        self._jobs = jobs
        self._method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED

    def copy(self, name: str, source: zipfile.ZipFile, old: zipfile.ZipInfo, *, executable: bool) -> None:
        """Takes another zip file's member, and keeps its stream if that is deflated."""
        if old.compress_type != zipfile.ZIP_DEFLATED:
            with source.open(old) as content:
                self.add(name, content, old.file_size, executable=executable)
            return
        member = self._start(name, old.compress_type, executable)
        member.CRC, member.compress_size, member.file_size = old.CRC, old.compress_size, old.file_size
        self._file.write(member.FileHeader(_is_large(old.file_size)))
        assert source.fp
        source.fp.seek(old.header_offset)
        source.fp.seek(sum(_LOCAL_HEADER.unpack(source.fp.read(_LOCAL_HEADER.size))), 1)
        for start in range(0, old.compress_size, _CHUNK_BYTES):
            self._file.write(source.fp.read(min(_CHUNK_BYTES, old.compress_size - start)))
        self._archive.start_dir = self._file.tell()

    def add(self, name: str, content: IO[bytes], size: int, *, executable: bool) -> None:
        member = self._start(name, self._method, executable)
        member.CRC, member.file_size = 0, size
        self._file.write(member.FileHeader(_is_large(size)))
        chunks = _checksummed(content, member)
        for part in self._deflated(chunks) if self._method == zipfile.ZIP_DEFLATED else chunks:
            member.compress_size += self._file.write(part)
        self._archive.start_dir = self._file.tell()
        self._file.seek(member.header_offset)
        self._file.write(member.FileHeader(_is_large(size)))
        self._file.seek(self._archive.start_dir)

    def _start(self, name: str, method: int, executable: bool) -> zipfile.ZipInfo:
        member = zipfile.ZipInfo(name)
        member.compress_type, member.create_system, member.header_offset = method, _UNIX, self._file.tell()
        member.external_attr = (stat.S_IFREG | (0o755 if executable else 0o644)) << 16
        self._archive.filelist.append(member)
        return member

    def _deflated(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        pending: deque[Future[bytes]] = deque()
        window, chunk = b"", next(chunks, b"")
        with ThreadPoolExecutor(self._jobs) as pool:
            for following in chunks:
                pending.append(pool.submit(_deflate, chunk, window, zlib.Z_SYNC_FLUSH))
                window, chunk = chunk[-_WINDOW_BYTES:], following
                if len(pending) > self._jobs:
                    yield pending.popleft().result()
            yield from (part.result() for part in pending)
        yield _deflate(chunk, window, zlib.Z_FINISH)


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
