"""A wheel to install, and whether it suits an environment."""

import configparser
import contextlib
import csv
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from installer.exceptions import InstallerError
from installer.records import InvalidRecordEntry, RecordEntry, parse_record_file
from installer.sources import WheelFile
from installer.utils import SCHEME_NAMES
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.release.installing.environment import Environment
from rocm_wheels.release.installing.projects import headers_of

# `installer` checks entry points with assert.
_FAULTS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, configparser.Error, csv.Error),
    *(InstallerError, InvalidRecordEntry, AssertionError, KeyError, ValueError),
)


@dataclass(frozen=True)
class Settings:
    """The flags that errors suggest for building a suitable wheel, spelt as the user's Bazel module needs them."""

    python_flag: str
    pythons: Sequence[str]
    manylinux_flag: str


class Wheel:
    def __init__(self, path: Path, cleanup: contextlib.ExitStack) -> None:
        self.file_name = printable(path.name)
        with self.reading():
            self.name, self.version, _, self.tags = parse_wheel_filename(path.name)
            self.archive = cleanup.enter_context(zipfile.ZipFile(path))
            self.source = WheelFile(self.archive)
            headers = headers_of(self.source.read_dist_info("METADATA"))
            self.pythons = SpecifierSet(headers.get("Requires-Python", ""))
            for text in headers.get_all("Requires-Dist", []):
                Requirement(text)
            rows = parse_record_file(self.source.read_dist_info("RECORD").splitlines())
            self.records = {row[0]: RecordEntry.from_elements(*row) for row in rows if row[1]}
            self._check_members()

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except _FAULTS as error:
            reason = printable(str(error)) or "its entry points are malformed"
            raise UserError(f"{self.file_name} is not a sound wheel: {reason}. Build it again.") from error

    def _check_members(self) -> None:
        members = {name for name in self.archive.namelist() if not name.endswith("/")}
        unhashed = {f"{self.source.dist_info_dir}/RECORD{end}" for end in ("", ".jws", ".p7s")}
        if odd := (members ^ self.records.keys()) - unhashed:
            raise ValueError(f"its members and its RECORD disagree on {min(odd)}")
        data = self.source.data_dir
        folders = tuple(f"{data}/{scheme}/" for scheme in SCHEME_NAMES)
        for name in members:
            if name.startswith(data) and not name.startswith(folders):
                raise ValueError(f"{name} is in no known folder of {data}")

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


def open_wheels(paths: Sequence[Path], cleanup: contextlib.ExitStack) -> list[Wheel]:
    """Each path is a wheel, or a folder of them."""
    wheels: dict[str, Wheel] = {}
    for path in paths:
        if not (files := sorted(path.glob("*.whl")) if path.is_dir() else [path]):
            raise UserError(f"{path} holds no wheel. Name a target that builds some.")
        for wheel in (Wheel(file, cleanup) for file in files):
            if (other := wheels.setdefault(wheel.name, wheel)) is not wheel:
                raise UserError(f"{other.file_name} and {wheel.file_name} are one project. Keep one.")
    return list(wheels.values())
