"""A wheel to install, and whether it suits an environment."""

import configparser
import contextlib
import csv
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from installer.exceptions import InstallerError
from installer.records import InvalidRecordEntry, RecordEntry, parse_record_file
from installer.sources import WheelFile
from installer.utils import SCHEME_NAMES
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename

from rocm_wheels.errors import UserError, printable
from rocm_wheels.installing.environment import Environment
from rocm_wheels.installing.projects import headers_of

# `installer` checks entry points with assert.
_FAULTS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, configparser.Error, csv.Error),
    *(InstallerError, InvalidRecordEntry, AssertionError, KeyError, ValueError),
)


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

    def check_suits(self, environment: Environment, python_flag: str) -> None:
        supported = set(environment.tags)
        has = f"{environment.prefix} has Python {environment.version}"
        other_python = f"Build with {python_flag}={environment.version}, or give another --venv."
        if not supported & set(map(str, self.tags)):
            if {tag.rpartition("-")[0] for tag in supported} & {f"{tag.interpreter}-{tag.abi}" for tag in self.tags}:
                platforms = [tag.rpartition("-")[2] for tag in environment.tags]
                newest = next((name for name in platforms if re.match("(many|musl)linux", name)), platforms[0])
                raise UserError(
                    f"{self.file_name} is for another platform: {environment.prefix} takes nothing newer than "
                    f"{newest}. Build with another {python_flag.replace('python', 'stack')}, or give another --venv."
                )
            abi = environment.tags[0].split("-")[1] if supported else ""
            if f"cp{environment.version.replace('.', '')}" in {tag.interpreter for tag in self.tags} and abi:
                raise UserError(f"{self.file_name} is for another ABI: {has} as {abi}. Give another --venv.")
            raise UserError(f"{self.file_name} is for another Python: {has}. {other_python}")
        if not self.pythons.contains(environment.markers["python_full_version"].rstrip("+"), prereleases=True):
            raise UserError(f"{self.file_name} needs Python {self.pythons}, and {has}. Give another --venv.")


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
