"""Copies a zip file with a few members changed. zipfile alone would compress gigabytes again."""

import struct
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO

# A local header, up to the lengths of the name and the extra field that follow it.
_LOCAL_HEADER = struct.Struct("<26xHH")
_CHUNK_BYTES = 1 << 20


def copy_with_changes(source: Path, output: Path, changed: Mapping[str, bytes], renamed: Callable[[str], str]) -> None:
    with source.open("rb") as old_file, output.open("wb") as new_file:
        members = zipfile.ZipFile(old_file).infolist()
        with zipfile.ZipFile(new_file, "w") as new:
            for old in members:
                member = zipfile.ZipInfo(renamed(old.filename), old.date_time)
                member.compress_type, member.external_attr = old.compress_type, old.external_attr
                member.create_system = old.create_system
                if old.filename in changed:
                    new.writestr(member, changed[old.filename])
                    continue
                member.CRC, member.compress_size, member.file_size = old.CRC, old.compress_size, old.file_size
                member.header_offset = new_file.tell()
                new_file.write(member.FileHeader())
                _copy_compressed(old, old_file, new_file)
                new.filelist.append(member)
                new.start_dir = new_file.tell()


def _copy_compressed(member: zipfile.ZipInfo, source: IO[bytes], output: IO[bytes]) -> None:
    source.seek(member.header_offset)
    source.seek(sum(_LOCAL_HEADER.unpack(source.read(_LOCAL_HEADER.size))), 1)
    for start in range(0, member.compress_size, _CHUNK_BYTES):
        output.write(source.read(min(_CHUNK_BYTES, member.compress_size - start)))
