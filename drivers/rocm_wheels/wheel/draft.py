"""An editable view of a built wheel, from which the finished wheel is written."""

import base64
import contextlib
import csv
import hashlib
import io
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from packaging.tags import parse_tag
from packaging.version import Version

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.wheel import elf
from rocm_wheels.wheel.reader import Wheel, record_digest
from rocm_wheels.wheel.zips import ZipWriter

_READ_BYTES = 1 << 20


@dataclass(frozen=True)
class Unchanged:
    archive: zipfile.ZipFile
    info: zipfile.ZipInfo
    sha256: bytes


@dataclass
class Member:
    content: Unchanged | Path | bytes
    executable: bool = False


class Draft:
    def __init__(
        self, built: zipfile.ZipFile, name: str, scratch: Path | None, *, is_ours: bool = False, jobs: int = 1
    ) -> None:
        """Reads a wheel's members. If `scratch` is given, the ELF files are copied there as `elf_files`.

        `is_ours` says that a Draft wrote the wheel, so its RECORD is trusted and the members need no hashing.
        """
        self._built = built
        self.name = name
        wheel = Wheel(built, name)
        self.metadata, self.dist_info = wheel.read_metadata(), wheel.folders[0]
        self.members: dict[str, Member] = {}
        # Copies of the ELF members as they were built, which may be changed and put in their place.
        self.elf_files: dict[str, Path] = {}
        record = wheel.read_record()
        files = {number: info for number, info in enumerate(built.infolist()) if not info.is_dir()}

        def digest_of(number: int) -> bytes:
            recorded = record.get(files[number].filename, "").partition("=")[2] if is_ours else ""
            copy = None if recorded or not scratch else scratch / f"member-{number}"
            return base64.urlsafe_b64decode(f"{recorded}=") if recorded else self._take(files[number], copy)

        # Hashing and copying release the GIL, so large members are read beside the small ones.
        with ThreadPoolExecutor(jobs) as pool:
            large = {it: pool.submit(digest_of, it) for it, info in files.items() if info.file_size > _READ_BYTES}
            small = {number: digest_of(number) for number in files if number not in large}
        for number, info in files.items():
            if info.filename in self.members:
                raise UserError(f"{name} holds {printable(info.filename)} twice. Make the build add it once.")
            digest = large[number].result() if number in large else small[number]
            self.members[info.filename] = Member(Unchanged(built, info, digest), bool(info.external_attr >> 16 & 0o100))
        if missing := sorted({*record, f"{self.dist_info}/WHEEL"} - self.members.keys()):
            raise UserError(f"{name} lacks {printable(', '.join(missing[:5]))}. Correct the project's build.")
        # RECORD is written anew, and a signature of the old one would be void.
        for member in wheel.unhashed:
            self.members.pop(member, None)

    def _take(self, info: zipfile.ZipInfo, copy: Path | None) -> bytes:
        """Returns the member's hash."""
        with self._built.open(info) as content, contextlib.ExitStack() as files:
            digest = hashlib.sha256(chunk := content.read(_READ_BYTES))
            is_copied = bool(copy) and chunk.startswith(elf.MAGIC)
            if copy and is_copied:
                self.elf_files[info.filename] = copy
                (output := files.enter_context(copy.open("wb"))).write(chunk)
            while chunk := content.read(_READ_BYTES):
                digest.update(chunk)
                if is_copied:
                    output.write(chunk)
        return digest.digest()

    @property
    def project(self) -> str:
        """The project's name, as the wheel's file name spells it."""
        return self.name.partition("-")[0]

    def read(self, name: str) -> bytes:
        content = self.members[name].content
        if isinstance(content, Unchanged):
            return content.archive.read(content.info)
        return content.read_bytes() if isinstance(content, Path) else content

    def set_version(self, version: Version) -> None:
        """Renames the wheel and its two versioned folders."""
        old, new = self.dist_info.removesuffix(".dist-info"), f"{self.project}-{version}"
        versioned = re.compile(rf"^{re.escape(old)}(?=\.(dist-info|data)/)")
        self.members = {versioned.sub(new, name): member for name, member in self.members.items()}
        self.name, self.dist_info = f"{new}-{self.name.split('-', 2)[2]}", f"{new}.dist-info"

    def set_platform(self, platform: str) -> None:
        self.name = f"{self.name.rpartition('-')[0]}-{platform}.whl"

    def write(self, folder: Path, *, jobs: int, compress: bool) -> Path:
        self.write_as(folder / self.name, jobs=jobs, compress=compress)
        return folder / self.name

    def write_as(self, path: Path, *, jobs: int, compress: bool) -> None:
        self.members[f"{self.dist_info}/METADATA"] = Member(self.metadata.content())
        self.members[f"{self.dist_info}/WHEEL"] = Member(self._wheel_file())
        names = sorted(self.members, key=lambda name: (name.startswith(f"{self.dist_info}/"), name))
        rows = csv.writer(record := io.StringIO(), lineterminator="\n")
        with zipfile.ZipFile(path, "w") as archive, ZipWriter(archive, jobs=jobs, compress=compress) as writer:
            for name in names:
                digest, size = self._write(writer, name, self.members[name])
                rows.writerow([name, f"sha256={record_digest(digest)}", size])
            rows.writerow([last := f"{self.dist_info}/RECORD", "", ""])
            self._write(writer, last, Member(record.getvalue().encode()))

    def _write(self, writer: ZipWriter, name: str, member: Member) -> tuple[bytes, int]:
        content = member.content
        if isinstance(content, Unchanged):
            writer.copy(name, content.archive, content.info, executable=member.executable)
            return content.sha256, content.info.file_size
        with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as file:
            digest, size = hashlib.file_digest(file, "sha256").digest(), file.seek(0, io.SEEK_END)
            file.seek(0)
            writer.add(name, file, size, executable=member.executable)
        return digest, size

    def _wheel_file(self) -> bytes:
        tags = sorted(map(str, parse_tag("-".join(self.name.removesuffix(".whl").split("-")[-3:]))))
        lines = self.read(f"{self.dist_info}/WHEEL").decode(errors="surrogateescape").splitlines()
        lines = [line for line in lines if line and not line.lower().startswith("tag:")]
        if not self.name.endswith("-any.whl"):
            # Libraries find each other by relative paths, so all of them must go to one folder.
            lines = [re.sub(r"(?i)^(Root-Is-Purelib:).*", r"\1 false", line) for line in lines]
        return "".join(f"{line}\n" for line in [*lines, *(f"Tag: {tag}" for tag in tags)]).encode(
            errors="surrogateescape"
        )
