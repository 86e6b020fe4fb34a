"""Reads and edits the requirements in a wheel's METADATA."""

import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidWheelFilename, NormalizedName, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from rocm_wheels.base.errors import UserError, printable

SITE = "site-packages"

# Fixed values, so that evaluating a marker does not depend on this machine's kernel.
_ANY_KERNEL = {"platform_release": "6.0", "platform_version": ""}
_DATA = re.compile(r"[^/]+\.data/([^/]+)/(.+)", re.S)
_EXACT = re.compile(r"==[^=*,]+")
_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")
_REQUIREMENT = re.compile(r"^Requires-Dist: *(.*?)\r?$", re.M | re.I)
_EXTERNAL = re.compile(r"^Requires-External: *([\w.-]+)", re.M | re.I)
_IMPORT_NAME = re.compile(r"^Import-Name: *([\w.]+) *\r?$", re.M | re.I)
_VERSION = re.compile(r"^Version: *(.*?)\r?$", re.M | re.I)


def name_and_version(file_name: str) -> tuple[NormalizedName, Version]:
    try:
        return parse_wheel_filename(file_name)[:2]
    except (InvalidWheelFilename, InvalidVersion) as error:
        raise UserError(
            f"{printable(file_name)} is not a name that pip accepts: {error}. Correct the project's version."
        ) from error


def wheels_in(paths: Iterable[Path]) -> list[Path]:
    """Returns the wheels, given .whl files and folders that hold them."""
    return [wheel for path in paths for wheel in (sorted(path.glob("*.whl")) if path.is_dir() else [path])]


def installed_path(member: str) -> tuple[str, str]:
    """Returns the part of an environment that a member goes to, such as SITE or "scripts", and its path there."""
    if not (data := _DATA.fullmatch(member)):
        return SITE, member
    return SITE if data[1] in ("platlib", "purelib") else data[1], data[2]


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

    def requirements_for(self, python: str, extra: str = "") -> list[Requirement]:
        """Returns those that hold on Linux with this Python, such as 3.13 or 3.14t."""
        version = python.removesuffix("t")
        versions = dict.fromkeys(("python_full_version", "implementation_version"), f"{version}.0")
        environment = {"extra": extra, "python_version": version, **versions, **_ANY_KERNEL}
        try:
            return [it for it in self.requirements() if not it.marker or it.marker.evaluate(environment)]
        except (KeyError, ValueError) as error:
            raise UserError(
                f"{self.file_name} has a marker that means nothing: {error} Correct its requirements."
            ) from error

    def import_names(self) -> list[str]:
        """Returns the public modules that the project lists, as PEP 794 lets it."""
        return _IMPORT_NAME.findall(self._headers)

    def require(self, requirements: Sequence[str]) -> None:
        for requirement in map(self._parse, requirements):
            if requirement not in self.requirements():
                self._headers = self._headers.rstrip("\r\n") + f"\nRequires-Dist: {requirement}"

    def require_external(self, name: str, versions: str) -> None:
        """Adds a Requires-External field, unless the project already has one for that name."""
        if name.lower() not in map(str.lower, _EXTERNAL.findall(self._headers)):
            self._headers = self._headers.rstrip("\r\n") + f"\nRequires-External: {name} ({versions})"

    def pin(self, version: Version, pins: Mapping[NormalizedName, Version], python: str) -> None:
        """Gives the project another version, and an exact requirement for each project of `pins`."""
        required = {canonicalize_name(requirement.name) for requirement in self.requirements_for(python)}
        self._rewrite(version, pins)
        self.require([f"{name}=={pin}" for name, pin in sorted(pins.items()) if name not in required])

    def move_pins(self, version: Version, pins: Mapping[NormalizedName, Version]) -> None:
        """As `pin`, but only for the projects that are pinned exactly already."""
        exact = {canonicalize_name(it.name) for it in self.requirements() if _EXACT.fullmatch(str(it.specifier))}
        self._rewrite(version, {name: pin for name, pin in pins.items() if name in exact})

    def _rewrite(self, version: Version, pins: Mapping[NormalizedName, Version]) -> None:
        def pinned(line: re.Match[str]) -> str:
            requirement = self._parse(line[1])
            name = canonicalize_name(requirement.name)
            if name not in pins:
                return line[0]
            requirement.specifier, requirement.url = SpecifierSet(f"=={pins[name]}"), None
            return f"Requires-Dist: {requirement}"

        self.version = version
        self._headers = _REQUIREMENT.sub(pinned, _VERSION.sub(f"Version: {version}", self._headers))

    def content(self) -> bytes:
        return (self._headers.rstrip("\r\n") + (self._body or "\n")).encode(errors="surrogateescape")

    def _parse(self, text: str) -> Requirement:
        try:
            return Requirement(text)
        except InvalidRequirement as error:
            raise UserError(
                f"{self.file_name} requires {text!r}, which pip cannot read. Correct the project's requirements."
            ) from error
