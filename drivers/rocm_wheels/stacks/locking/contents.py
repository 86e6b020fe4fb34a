"""Reads what a lock needs from the SDK's archives, without unpacking or running any of it."""

import contextlib
import email
import json
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement

from rocm_wheels.base.errors import UserError

_MAX_TEXT_BYTES = 4 << 20
# Measuring the devel wheel's inner archive would take minutes, and only the disk check wants its size.
_ASSUMED_COMPRESSION = 6

_CLANG = re.compile(r"(?:^|/)llvm/(?:lib/clang/(\d+)[./]|bin/clang-(\d+)$)")
_DIST_INFO = "share/therock/dist_info.json"
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, EOFError, lzma.LZMAError, zlib.error, OSError, ValueError)


@dataclass
class Contents:
    unpacked_bytes: int = 0
    llvm: int = 0
    targets: list[str] = field(default_factory=list)
    version: str = ""

    def note(self, member: str, size: int) -> None:
        self.unpacked_bytes += size
        if clang := _CLANG.search(member):
            self.llvm = max(self.llvm, int(clang[1] or clang[2]))

    def note_targets(self, dist_info: bytes) -> None:
        match json.loads(dist_info):
            case {"dist_amdgpu_targets": str(targets)}:
                self.targets = sorted(set(re.findall(r"gfx[\w-]+", targets)))


@dataclass
class Sdist:
    """The extras and GPU families that the `rocm` sdist declares. A project's name may contain {target_family}."""

    extras: dict[str, list[str]] = field(default_factory=dict)
    families: list[str] = field(default_factory=list)


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        reason = str(error).partition("\n")[0].rstrip(":")
        raise UserError(
            f"cannot read {name}: {reason}. It is damaged, or no part of AMD's SDK; use another copy."
        ) from error


def _read(tar: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    file = tar.extractfile(member)
    return file.read(_MAX_TEXT_BYTES) if file else b""


def read_contents(path: Path, name: str) -> Contents:
    with _reading(name):
        return _wheel_contents(path) if name.endswith(".whl") else _tar_contents(path)


def _wheel_contents(path: Path) -> Contents:
    contents = Contents()
    with zipfile.ZipFile(path) as wheel:
        for member in wheel.infolist():
            factor = _ASSUMED_COMPRESSION if "/_devel.tar." in member.filename else 1
            contents.note(member.filename, member.file_size * factor)
            if member.filename.endswith(_DIST_INFO):
                with wheel.open(member) as file:
                    contents.note_targets(file.read(_MAX_TEXT_BYTES))
    return contents


def _tar_contents(path: Path) -> Contents:
    contents = Contents()
    with tarfile.open(path) as tar:
        for member in tar:
            contents.note(member.name, member.size)
            if member.isfile() and member.name.endswith(_DIST_INFO):
                contents.note_targets(_read(tar, member))
            elif member.isfile() and member.name.removeprefix("./") == ".info/version":
                contents.version = _read(tar, member).decode().strip().partition("-")[0]
    return contents


def read_sdist(path: Path, name: str, system: str) -> Sdist:
    metadata = code = ""
    with _reading(name), tarfile.open(path) as tar:
        for member in filter(tarfile.TarInfo.isfile, tar):
            if member.name.removeprefix("./").partition("/")[2] == "PKG-INFO":
                metadata = _read(tar, member).decode()
            elif member.name.endswith("rocm_sdk/_dist_info.py"):
                code = _read(tar, member).decode()
        sdist = Sdist()
        for line in email.message_from_string(metadata).get_all("Requires-Dist", []):
            requirement = Requirement(line)
            if extra := re.search(r'extra == "(.+?)"', str(requirement.marker)):
                sdist.extras.setdefault(extra[1], []).append(requirement.name)
    # PKG-INFO describes only the machine that made the sdist. _dist_info.py has the names for every family.
    for extra_name, project in re.findall(r"""^PackageEntry\(\s*["'](.+?)["'],\s*["'](.+?)["']""", code, re.M):
        sdist.extras[extra_name] = [project]
    for scope in (system.upper(), "AVAILABLE"):
        lines = re.findall(rf"^{scope}_TARGET_FAMILIES\b.*", code, re.M)
        sdist.families = sdist.families or re.findall(r"""["']([\w-]+)[\w:+-]*["']""", "\n".join(lines))
    return sdist
