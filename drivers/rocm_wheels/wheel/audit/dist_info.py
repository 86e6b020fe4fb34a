"""Reads what a wheel says of itself, in its file name and its .dist-info folder."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.message import Message
from email.parser import HeaderParser

from packaging.requirements import Requirement
from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from rocm_wheels.wheel.audit.zips import MAX_MEMBERS, Archive
from rocm_wheels.wheel.regions import FormatError

_MAX_HEADER_CHARACTERS = 1 << 20
_MAX_REQUIREMENT_CHARACTERS = 4096
_INFO_FILE = re.compile(r"([^/]+\.dist-info)/([^/]+)")
_INSTALLED_AT_TOP = re.compile(r"^[^/]+\.data/(purelib|platlib)/")


@dataclass
class DistInfo:
    file_name: str
    members: list[str]
    # From the file name, and empty if `name_error` says why it is not valid.
    project: str = ""
    version: Version | None = None
    tags: frozenset[Tag] = frozenset()
    name_error: str = ""
    folders: list[str] = field(default_factory=list)
    # The files of the first folder, by their names in it.
    files: dict[str, zipfile.ZipInfo] = field(default_factory=dict)
    metadata: Message = field(default_factory=Message)
    wheel: Message = field(default_factory=Message)
    requirements: list[Requirement] = field(default_factory=list)
    bad_requirements: list[str] = field(default_factory=list)
    entry_points: str = ""
    # The metadata files that installers read and that are not valid UTF-8.
    not_utf8: list[str] = field(default_factory=list)

    @property
    def platforms(self) -> list[str]:
        return sorted({tag.platform for tag in self.tags})

    def requires(self, project: str) -> bool:
        return any(canonicalize_name(requirement.name) == project for requirement in self.requirements)


def installed_path(member: str) -> str:
    """Returns a member's place in site-packages."""
    return _INSTALLED_AT_TOP.sub("", member)


def read_dist_info(archive: Archive) -> DistInfo:
    info = DistInfo(archive.name, [member.filename for member in archive.members])
    try:
        info.project, info.version, _, info.tags = parse_wheel_filename(archive.name)
    except ValueError as error:
        info.name_error = str(error)
    found = [(match, member) for member in archive.members if (match := _INFO_FILE.fullmatch(member.filename))]
    tops = {member.partition("/")[0] for member in info.members}
    info.folders = sorted(top for top in tops if top.endswith(".dist-info"))
    info.files = {match[2]: member for match, member in found if match[1] == info.folders[0]}
    info.metadata, info.wheel = (_headers(archive, info, name) for name in ("METADATA", "WHEEL"))
    info.entry_points = _text(archive, info, "entry_points.txt")[:_MAX_HEADER_CHARACTERS]
    for text in map(str, info.metadata.get_all("Requires-Dist", [])):
        if requirement := _requirement(text):
            info.requirements.append(requirement)
        else:
            info.bad_requirements.append(text)
    return info


def _requirement(text: str) -> Requirement | None:
    try:
        # Limit the length: Python refuses to convert a very long number, which would fail only in a later comparison.
        return Requirement(text.strip()) if len(text) <= _MAX_REQUIREMENT_CHARACTERS else None
    except (ValueError, SyntaxError, RecursionError):
        return None


def record_rows(archive: Archive, record: zipfile.ZipInfo) -> Iterator[list[str]]:
    with archive.blaming(record):
        try:
            lines = io.TextIOWrapper(io.BytesIO(archive.read(record)), "utf-8", "replace", newline="")
            for count, row in enumerate(csv.reader(lines)):
                if count > 2 * MAX_MEMBERS:
                    raise FormatError(f"it lists more than the limit of {MAX_MEMBERS} members")
                if row:
                    yield row
        except csv.Error as error:
            raise FormatError(f"it is not CSV ({error})") from error


def _text(archive: Archive, info: DistInfo, name: str) -> str:
    content = archive.read(info.files[name]) if name in info.files else b""
    try:
        return content.decode()
    except UnicodeDecodeError:
        info.not_utf8.append(name)
        return content.decode(errors="replace")


def _headers(archive: Archive, info: DistInfo, name: str) -> Message:
    if not (member := info.files.get(name)):
        return Message()
    headers = re.split(r"\r?\n\r?\n", _text(archive, info, name), maxsplit=1)[0]
    with archive.blaming(member):
        if len(headers) > _MAX_HEADER_CHARACTERS:
            raise FormatError(f"its fields are over the limit of {_MAX_HEADER_CHARACTERS >> 20} MiB")
    return HeaderParser().parsestr(headers)
