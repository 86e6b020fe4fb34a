"""Reads and edits the requirements in a wheel's METADATA."""

import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidWheelFilename, NormalizedName, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from rocm_wheels.errors import UserError, printable

_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")
_REQUIREMENT = re.compile(r"^Requires-Dist: *(.*?)\r?$", re.M | re.I)
_VERSION = re.compile(r"^Version: *(.*?)\r?$", re.M | re.I)


def name_and_version(file_name: str) -> tuple[NormalizedName, Version]:
    try:
        return parse_wheel_filename(file_name)[:2]
    except (InvalidWheelFilename, InvalidVersion) as error:
        raise UserError(
            f"{printable(file_name)} is not a name that pip accepts: {error}. Correct the project's version."
        ) from error


def wheel_in(folder: Path) -> Path:
    """Returns the wheel of a finished wheel's folder."""
    (wheel,) = folder.glob("*.whl")
    return wheel


class Metadata:
    def __init__(self, wheel: zipfile.ZipFile, file_name: str) -> None:
        members = list(filter(_METADATA.fullmatch, wheel.namelist()))
        if len(members) != 1:
            raise UserError(f"{file_name} should hold one .dist-info/METADATA, and holds {len(members)}.")
        self.member = members[0]
        self.file_name = file_name
        text = wheel.read(self.member).decode(errors="surrogateescape")
        self._headers, *rest = re.split(r"(\r?\n\r?\n)", text, maxsplit=1)
        self._body = "".join(rest)

        self.version = name_and_version(file_name)[1]
        stated = next(iter(_VERSION.findall(self._headers)), "")
        try:
            agrees = Version(stated) == self.version
        except InvalidVersion:
            agrees = False
        if not agrees:
            raise UserError(
                f"{file_name} has the version {stated!r} in its METADATA, and {self.version} in its name. "
                "Make the project's build give one valid version."
            )

    def requirements(self) -> list[Requirement]:
        return [self._parse(text) for text in _REQUIREMENT.findall(self._headers)]

    def edited(self, version: Version, pins: Mapping[NormalizedName, Version]) -> bytes:
        """Returns the file with another version, and an exact requirement for each project of `pins`."""
        unpinned = dict(pins)

        def pinned(line: re.Match[str]) -> str:
            requirement = self._parse(line[1])
            name = canonicalize_name(requirement.name)
            if name not in pins:
                return line[0]
            unpinned.pop(name, None)
            requirement.specifier, requirement.url = SpecifierSet(f"=={pins[name]}"), None
            return f"Requires-Dist: {requirement}"

        headers = _REQUIREMENT.sub(pinned, _VERSION.sub(f"Version: {version}", self._headers)).rstrip("\r\n")
        headers += "".join(f"\nRequires-Dist: {name}=={pin}" for name, pin in unpinned.items())
        return (headers + (self._body or "\n")).encode(errors="surrogateescape")

    def _parse(self, text: str) -> Requirement:
        try:
            return Requirement(text)
        except InvalidRequirement as error:
            raise UserError(
                f"{self.file_name} requires {text!r}, which pip cannot read. Correct the project's requirements."
            ) from error
