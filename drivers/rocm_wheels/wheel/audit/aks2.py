"""Reads AOTriton's kernel images: .aks2 files, and the zip files that newer releases put them in."""

import struct
from collections.abc import Iterator

from rocm_wheels.wheel.audit.code_objects import Group, read_code_object
from rocm_wheels.wheel.audit.streams import from_xz
from rocm_wheels.wheel.audit.zips import Archive
from rocm_wheels.wheel.regions import FormatError, Region, exactly, reserve, spooled

MAGIC = b"AKS2"
# The size when decompressed, the number of images and the size of their directory.
_HEADER = struct.Struct("<4xIII")
# An image's offset after the directory, its size, and the length of the name that follows.
_ENTRY = struct.Struct("<8xIII")


def read_aks2(data: Region) -> Iterator[Group]:
    size, count, directory_size = data.unpack(_HEADER, 0, "the AKS2 header")
    reserve(size, data.budget)
    with spooled(exactly(size, from_xz(data.rest(_HEADER.size, "its data"))), size, data.budget) as content:
        directory = content.part(0, directory_size, "the AKS2 directory")
        cursor = 0
        for _ in range(count):
            offset, image_size, name_size = directory.unpack(_ENTRY, cursor, "the AKS2 directory")
            cursor += _ENTRY.size + name_size
            # An empty image records a variant that did not compile, which upstream's releases have too.
            if image_size:
                code = read_code_object(content.part(directory_size + offset, image_size, "an image"))
                if not code:
                    raise FormatError("an image is no code object")
                yield Group([code])
        if cursor != directory_size:
            raise FormatError(f"the AKS2 directory does not hold {count} images")


def read_zipped(data: Region) -> Iterator[Group]:
    archive = Archive(data, "")
    for member in archive.members:
        try:
            reserve(member.file_size, data.budget)
            with spooled(archive.chunks(member), member.file_size, data.budget) as content:
                if content.peek(0, len(MAGIC)) != MAGIC:
                    raise FormatError("there is no AKS2 header")
                yield from read_aks2(content)
        except FormatError as error:
            raise FormatError(f"in its member {member.filename}, {error}") from error
