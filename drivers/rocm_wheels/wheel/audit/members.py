"""Opens a member of a wheel by the format that its first bytes show, since file name suffixes are unreliable."""

import contextlib
import dataclasses
import enum
import itertools
import re
import zipfile
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from rocm_wheels.wheel import elf
from rocm_wheels.wheel.audit import aks2, bundles, elf_linkage, kpack, pe, zips
from rocm_wheels.wheel.audit.binaries import Binary
from rocm_wheels.wheel.audit.code_objects import Group, is_code_object, read_code_object
from rocm_wheels.wheel.regions import Budget, FormatError, Region, spooled

IMAGES_FOLDER = "aotriton.images/"
LIBRARY_NAME = re.compile(r"\.(so(\.\d+)*|pyd|dll)$", re.I)
EXTENSION_NAME = re.compile(r"\.((cpython-3[\w-]+|abi3)\.so|pyd)$", re.I)
_GPU_FILE_NAME = re.compile(r"\.(aks2|kpack|hsaco|co)$|aotriton\.images/.*\.zip$", re.I)
_CONTROL_BYTE = re.compile(rb"[\0-\x08\x0e-\x1f\x7f]")
_GIT_LFS_POINTER = b"version https://git-lfs."
_BUNDLE_SECTIONS = (".hip_fatbin", ".hip_fat")
_MAGICS = (elf.MAGIC, pe.MAGIC, bundles.MAGIC, bundles.COMPRESSED_MAGIC, aks2.MAGIC, kpack.MAGIC)
_START_BYTES = 64


class Kind(enum.StrEnum):
    LIBRARY = "library"
    # Code objects and bundles in files of their own.
    FILES = "files"
    IMAGES = "images"
    KPACK = "kpack"


@dataclass(frozen=True)
class Content:
    start: bytes
    kind: Kind | None = None
    groups: Iterable[Group] = ()
    binary: Binary | None = None
    marker: kpack.Marker | None = None


@contextlib.contextmanager
def open_member(
    member: zipfile.ZipInfo, chunks: Iterator[bytes], budget: Budget, *, with_python_symbols: bool = False
) -> Iterator[Content]:
    """Consumes all the chunks, and keeps them only if they may hold code."""
    first = b""
    while len(first) < _START_BYTES and (chunk := next(chunks, None)) is not None:
        first += chunk
    has_magic = first.startswith(_MAGICS) or (first.startswith(zips.MAGIC) and IMAGES_FOLDER in member.filename)
    # A text file may start with the letters of a magic number, so also require a binary byte or a code suffix.
    if has_magic and (_CONTROL_BYTE.search(first[:_START_BYTES]) or _is_named_as_code(member.filename)):
        with spooled(itertools.chain([first], chunks), member.file_size, budget) as data:
            content = read_content(member.filename, data)
            yield _with_python_symbols(content, data) if with_python_symbols else content
    else:
        deque(chunks, maxlen=0)
        yield Content(first[:_START_BYTES])


def _with_python_symbols(content: Content, data: Region) -> Content:
    if not content.binary or content.binary.linkage.format != "ELF":
        return content
    imports, exports = elf_linkage.python_symbols(data)
    linkage = dataclasses.replace(content.binary.linkage, python_imports=imports, python_exports=exports)
    return dataclasses.replace(content, binary=Binary(linkage, content.binary.sections))


def _is_named_as_code(name: str) -> bool:
    return bool(LIBRARY_NAME.search(name) or _GPU_FILE_NAME.search(name))


def belies_its_name(name: str, content: Content) -> bool:
    """Tells whether a member that is named like a library or GPU code is in fact empty, truncated or damaged."""
    if content.kind or not _is_named_as_code(name):
        return False
    start = content.start
    if not start and IMAGES_FOLDER in name and name.endswith(".hsaco"):
        # AOTriton's record of a variant that did not compile.
        return False
    # A library may be a linker script, and other languages use .co for their sources.
    may_be_text = name.endswith(".co") or (LIBRARY_NAME.search(name) and not EXTENSION_NAME.search(name))
    is_cut = any(magic.startswith(start) for magic in _MAGICS)
    return not may_be_text or is_cut or bool(_CONTROL_BYTE.search(start)) or start.startswith(_GIT_LFS_POINTER)


def read_content(name: str, data: Region) -> Content:
    start = data.peek(0, _START_BYTES)
    if is_code_object(start) and (code := read_code_object(data)):
        return Content(start, Kind.FILES, [Group([code])])
    if start.startswith((bundles.MAGIC, bundles.COMPRESSED_MAGIC)):
        return Content(start, Kind.FILES, bundles.read_bundles(data))
    if start.startswith(aks2.MAGIC):
        return Content(start, Kind.IMAGES, aks2.read_aks2(data))
    if start.startswith(zips.MAGIC):
        return Content(start, Kind.IMAGES, aks2.read_zipped(data))
    if start.startswith(kpack.MAGIC):
        return Content(start, Kind.KPACK, kpack.read_kpack(data))
    binary = elf_linkage.read_elf(data) if start.startswith(elf.MAGIC) else pe.read_pe(data)
    if not binary:
        if name.lower().endswith((".dll", ".pyd")):
            raise FormatError("the PE header is missing")
        return Content(start)
    # After a kpack split, the bundles' section may hold stale bytes, so do not read it.
    if markers := binary.named(*kpack.MARKER_SECTIONS):
        return Content(start, Kind.LIBRARY, (), binary, kpack.read_marker(markers[0]))
    groups = itertools.chain.from_iterable(map(bundles.read_bundles, binary.named(*_BUNDLE_SECTIONS)))
    return Content(start, Kind.LIBRARY, groups, binary)
