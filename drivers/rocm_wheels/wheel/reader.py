"""Reads what a wheel says of itself, in its file name and its .dist-info folder."""

import base64
import contextlib
import csv
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.wheel.metadata import Metadata, fields_of, name_and_version, parse_requirement, split_fields, values_of
from rocm_wheels.wheel.regions import FormatError

MAX_MEMBERS = 500_000
_MAX_HEADER_CHARACTERS = 1 << 20
_INFO_FILE = re.compile(r"([^/]+\.dist-info)/([^/]+)")
# zipfile raises RuntimeError for an encrypted member or an unknown compression.
_DAMAGE = (EOFError, RuntimeError, FormatError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


class DistInfo:
    """Notes a wheel's faults instead of refusing it, so that the audit can report them all."""

    def __init__(
        self, file_name: str, members: Sequence[zipfile.ZipInfo], read: Callable[[zipfile.ZipInfo], bytes]
    ) -> None:
        self.file_name = file_name
        self.members = [member.filename for member in members]
        # These come from the file name, and stay empty if `name_error` says why it is not valid.
        self.project = self.name_error = ""
        self.version: Version | None = None
        self.tags: frozenset[Tag] = frozenset()
        try:
            self.project, self.version, _, self.tags = parse_wheel_filename(file_name)
        except ValueError as error:
            self.name_error = str(error)

        tops = {member.partition("/")[0] for member in self.members}
        self.folders = sorted(top for top in tops if top.endswith(".dist-info"))
        found = ((match, member) for member in members if (match := _INFO_FILE.fullmatch(member.filename)))
        # The files of the first folder, by their names in it.
        self.files = {match[2]: member for match, member in found if match[1] == self.folders[0]}
        # RECORD cannot hold the hash of itself or of its signatures.
        self.unhashed = {f"{folder}/RECORD{end}" for folder in self.folders[:1] for end in ("", ".jws", ".p7s")}

        # The metadata files that installers read and that are not valid UTF-8.
        self.not_utf8: list[str] = []
        self.metadata, self.wheel = (fields_of(self._fields(name, read)) for name in ("METADATA", "WHEEL"))
        self.entry_points = self._text("entry_points.txt", read)[:_MAX_HEADER_CHARACTERS]
        self.requires_python = str(self.metadata.get("Requires-Python", "")).strip()
        parsed = [(text, parse_requirement(text)) for text in values_of(self.metadata, "Requires-Dist")]
        self.requirements: list[Requirement] = [requirement for _, requirement in parsed if requirement]
        self.bad_requirements = [text for text, requirement in parsed if not requirement]

    @property
    def platforms(self) -> list[str]:
        return sorted({tag.platform for tag in self.tags})

    def requires(self, project: str) -> bool:
        return any(canonicalize_name(requirement.name) == project for requirement in self.requirements)

    def _text(self, name: str, read: Callable[[zipfile.ZipInfo], bytes]) -> str:
        content = read(self.files[name]) if name in self.files else b""
        try:
            return content.decode()
        except UnicodeDecodeError:
            self.not_utf8.append(name)
            return content.decode(errors="surrogateescape")

    def _fields(self, name: str, read: Callable[[zipfile.ZipInfo], bytes]) -> str:
        if len(fields := split_fields(self._text(name, read))[0]) > _MAX_HEADER_CHARACTERS:
            raise FormatError(f"the fields of its {name} are over the limit of {_MAX_HEADER_CHARACTERS >> 20} MiB")
        return fields


class Wheel(DistInfo):
    """An open wheel with a valid name and one METADATA. Use it under `refusing_damage`."""

    version: Version

    def __init__(self, archive: zipfile.ZipFile, file_name: str) -> None:
        super().__init__(file_name, [member for member in archive.infolist() if not member.is_dir()], archive.read)
        self.archive = archive
        self.project, self.version = name_and_version(file_name)
        if len(self.folders) != 1 or "METADATA" not in self.files:
            raise UserError(f"{file_name} should hold one .dist-info folder, with a METADATA. Build or fetch it anew.")

    def read_metadata(self) -> Metadata:
        return Metadata(self.archive.read(self.files["METADATA"]), self.file_name)

    def read_record(self) -> dict[str, str]:
        """Returns each listed file's hash, such as sha256=..., which may be empty."""
        rows = record_rows(self.archive.read(self.files["RECORD"]) if "RECORD" in self.files else b"")
        return {name: "".join(rest[:1]) for name, *rest in rows if not name.endswith("/")}


@contextlib.contextmanager
def open_wheel(path: Path, file_name: str = "") -> Iterator[Wheel]:
    """`file_name` is the wheel's real name, if the file has another."""
    with refusing_damage(file_name or path.name), zipfile.ZipFile(path) as archive:
        yield Wheel(archive, file_name or path.name)


@contextlib.contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise UserError(f"{name} is not a sound zip file: {printable(str(error))}. Build or fetch it anew.") from error


def record_rows(content: bytes) -> Iterator[list[str]]:
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8", "surrogateescape", newline="")
    try:
        for count, row in enumerate(csv.reader(lines)):
            if count > 2 * MAX_MEMBERS:
                raise FormatError(f"it lists more than the limit of {MAX_MEMBERS} members")
            if row:
                yield row
    except csv.Error as error:
        raise FormatError(f"it is not CSV ({error})") from error


def record_digest(digest: bytes) -> str:
    """Spells a digest as RECORD does."""
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")
