"""A wheel to install, and whether it suits an environment."""

import configparser
import contextlib
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from installer.exceptions import InstallerError
from installer.records import InvalidRecordEntry
from installer.sources import WheelFile
from installer.utils import SCHEME_NAMES
from packaging.specifiers import SpecifierSet

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.release.installing.environment import Environment
from rocm_wheels.wheel.metadata import wheels_in
from rocm_wheels.wheel.reader import Wheel
from rocm_wheels.wheel.regions import FormatError

# `installer` checks entry points with assert.
_FAULTS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, configparser.Error, FormatError),
    *(InstallerError, InvalidRecordEntry, AssertionError, KeyError, ValueError),
)


@dataclass(frozen=True)
class Settings:
    """The flags that errors suggest for building a suitable wheel, spelt as the user's Bazel module needs them."""

    python_flag: str
    pythons: Sequence[str]
    manylinux_flag: str


@contextlib.contextmanager
def refusing_faults(file_name: str) -> Iterator[None]:
    try:
        yield
    except _FAULTS as error:
        reason = str(error) or "its entry points are malformed"
        raise UserError(printable(f"{file_name} is not a sound wheel: {reason}. Build it again.")) from error


class Installable(Wheel):
    def __init__(self, archive: zipfile.ZipFile, file_name: str) -> None:
        super().__init__(archive, file_name)
        self.source = WheelFile(archive)
        self.pythons = SpecifierSet(self.requires_python)
        # `installer` reads a backslash in RECORD as a slash.
        self.hashes = {name.replace("\\", "/"): text for name, text in self.read_record().items() if text}
        if self.not_utf8:
            raise ValueError(f"its {self.not_utf8[0]} is not UTF-8")
        if self.bad_requirements:
            raise ValueError(f"it requires {self.bad_requirements[0]!r}, which pip cannot read")
        if odd := (set(self.members) ^ self.hashes.keys()) - self.unhashed:
            raise ValueError(f"its members and its RECORD disagree on {min(odd)}")
        data = self.source.data_dir
        folders = tuple(f"{data}/{scheme}/" for scheme in SCHEME_NAMES)
        for name in self.members:
            if name.startswith(data) and not name.startswith(folders):
                raise ValueError(f"{name} is in no known folder of {data}")

    def __str__(self) -> str:
        return f"{self.project} {self.version}"

    def check_suits(self, environment: Environment, settings: Settings) -> None:
        has = f"{environment.prefix} has Python {environment.version}"
        if set(environment.tags).isdisjoint(map(str, self.tags)):
            raise UserError(f"{self.file_name} is for another {self._mismatch(environment, settings, has)}")
        if not self.pythons.contains(environment.markers["python_full_version"].rstrip("+"), prereleases=True):
            raise UserError(f"{self.file_name} needs Python {self.pythons}, and {has}. Give another --venv.")

    def _mismatch(self, environment: Environment, settings: Settings, has: str) -> str:
        supported = [tag.split("-") for tag in environment.tags]
        if any([tag.interpreter, tag.abi] == parts[:2] for tag in self.tags for parts in supported):
            newest = next((parts[2] for parts in supported if re.match("(many|musl)linux", parts[2])), supported[0][2])
            way_out = f"Build with a lower {settings.manylinux_flag}, or give another --venv."
            return f"platform: {environment.prefix} takes nothing newer than {newest}. {way_out}"
        way_out = f"Build with {settings.python_flag}={environment.version}, or give another --venv."
        is_locked = environment.version in settings.pythons
        if supported and any(tag.interpreter == supported[0][0] for tag in self.tags):
            return f"ABI: {has} as {supported[0][1]}. {way_out if is_locked else 'Give another --venv.'}"
        if is_locked:
            return f"Python: {has}. {way_out}"
        return (
            f"Python: {has}, and {settings.python_flag} takes only {', '.join(settings.pythons)}. Give another --venv."
        )


def open_wheels(paths: Sequence[Path], cleanup: contextlib.ExitStack) -> list[Installable]:
    """Each path is a wheel, or a folder of them."""
    wheels: dict[str, Installable] = {}
    for path in paths:
        if not (files := wheels_in([path])):
            raise UserError(f"{path} holds no wheel. Name a target that builds some.")
        for file in files:
            with refusing_faults(file.name):
                wheel = Installable(cleanup.enter_context(zipfile.ZipFile(file)), printable(file.name))
            if (other := wheels.setdefault(wheel.project, wheel)) is not wheel:
                raise UserError(f"{other.file_name} and {wheel.file_name} are one project. Keep one.")
    return list(wheels.values())
