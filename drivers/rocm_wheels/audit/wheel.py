"""Counts the GPU code objects in each member of a wheel."""

import lzma
import shutil
import tempfile
import zipfile
import zlib
from collections import Counter
from pathlib import Path
from typing import IO

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from rocm_wheels.audit.code_objects import (
    BUNDLE_MAGIC,
    COMPRESSED_MAGIC,
    ELF_MAGIC,
    FormatError,
    bundled_targets,
    code_object_target,
)
from rocm_wheels.errors import UserError, printable

_DAMAGE = (FormatError, ELFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, NotImplementedError)

GpuCode = dict[str, Counter[str]]


def read_gpu_code(wheel: Path, name: str) -> GpuCode:
    """Returns, for every member, its number of code objects by target ID."""
    code: GpuCode = {}
    place = name
    try:
        with zipfile.ZipFile(wheel) as archive:
            for member in archive.infolist():
                place = f"{printable(member.filename)} in {name}"
                if not member.is_dir():
                    with archive.open(member) as content:
                        code[member.filename] = _count_targets(content)
    except _DAMAGE as error:
        raise UserError(f"cannot read {place}: {error}.") from error
    return code


def _count_targets(content: IO[bytes]) -> Counter[str]:
    start = content.read(64)
    if target := code_object_target(start):
        return Counter([target])
    if start.startswith((BUNDLE_MAGIC, COMPRESSED_MAGIC)):
        return Counter(bundled_targets(start + content.read()))
    if not start.startswith(ELF_MAGIC):
        return Counter()
    # Seeking backwards in a zip member would decompress it again.
    with tempfile.TemporaryFile() as library:
        library.write(start)
        shutil.copyfileobj(content, library)
        section = ELFFile(library).get_section_by_name(".hip_fatbin")
        return Counter(bundled_targets(section.data()) if section else ())
