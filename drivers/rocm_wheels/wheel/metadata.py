"""Reads and edits the requirements in a wheel's METADATA."""

import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import InvalidWheelFilename, NormalizedName, canonicalize_name, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.base.requirements import applies

SITE = "site-packages"

_MAX_REQUIREMENT_CHARACTERS = 4096
_DATA = re.compile(r"[^/]+\.data/([^/]+)/(.+)", re.S)
_EXACT = re.compile(r"==[^=*,]+")
_REQUIREMENT = re.compile(r"^Requires-Dist: *(.*?)\r?$", re.M | re.I)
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


def site_path(member: str) -> str:
    """Returns a member's place in site-packages, or its own name if it goes elsewhere."""
    part, path = installed_path(member)
    return path if part == SITE else member


def split_fields(text: str) -> tuple[str, str]:
    """Splits a METADATA or WHEEL file at the blank line before its description."""
    fields, *rest = re.split(r"(\r?\n\r?\n)", text, maxsplit=1)
    return fields, "".join(rest)


def fields_of(text: str) -> Message:
    return HeaderParser().parsestr(split_fields(text)[0])


def values_of(fields: Message, name: str) -> list[str]:
    return [str(value).strip() for value in fields.get_all(name, [])]


def parse_requirement(text: str) -> Requirement | None:
    try:
        # Limit the length: Python refuses to convert a very long number, which would fail only in a later comparison.
        return Requirement(text) if len(text) <= _MAX_REQUIREMENT_CHARACTERS else None
    except (ValueError, SyntaxError, RecursionError):
        return None


class Metadata:
    """Edits change only their own lines, so the rest keeps its bytes."""

    def __init__(self, content: bytes, file_name: str) -> None:
        self.file_name = file_name
        self._headers, self._body = split_fields(content.decode(errors="surrogateescape"))
        self.version = name_and_version(file_name)[1]
        stated = "".join(self._values("Version")[:1])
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
        return [self._parse(text) for text in self._values("Requires-Dist")]

    def requirements_for(self, python: str, extra: str = "") -> list[Requirement]:
        """Returns those that hold with this Python, such as 3.13 or 3.14t. A step runs on its wheel's own system."""
        try:
            return [it for it in self.requirements() if applies(it, python, platform.system(), extra=extra)]
        except (KeyError, ValueError) as error:
            raise UserError(
                f"{self.file_name} has a marker that means nothing: {error} Correct its requirements."
            ) from error

    def import_names(self) -> list[str]:
        """Returns the public modules that the project lists, as PEP 794 lets it."""
        return [name for name in self._values("Import-Name") if re.fullmatch(r"[\w.]+", name)]

    def require(self, requirements: Sequence[str]) -> None:
        for requirement in map(self._parse, requirements):
            if requirement not in self.requirements():
                self._add(f"Requires-Dist: {requirement}")

    def provide_extras(self, extras: Sequence[str]) -> None:
        for extra in extras:
            if extra not in self._values("Provides-Extra"):
                self._add(f"Provides-Extra: {extra}")

    def require_external(self, name: str, versions: str) -> None:
        """Adds a Requires-External field, unless the project already has one for that name."""
        if name.lower() not in (re.split(r"[^\w.-]", it.lower())[0] for it in self._values("Requires-External")):
            self._add(f"Requires-External: {name} ({versions})")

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

    def _values(self, name: str) -> list[str]:
        return values_of(fields_of(self._headers), name)

    def _add(self, line: str) -> None:
        self._headers = self._headers.rstrip("\r\n") + f"\n{line}"

    def _parse(self, text: str) -> Requirement:
        if requirement := parse_requirement(text):
            return requirement
        raise UserError(
            f"{self.file_name} requires {text!r}, which pip cannot read. Correct the project's requirements."
        )
