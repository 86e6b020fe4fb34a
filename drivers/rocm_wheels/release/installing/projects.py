"""Reads what an environment holds, however pip, uv, conda or setup.py installed it."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.wheel.metadata import fields_of, values_of
from rocm_wheels.wheel.reader import record_rows
from rocm_wheels.wheel.regions import FormatError


@dataclass(frozen=True)
class Project:
    # Normalised.
    name: str
    version: str
    requirements: list[str]
    # The .dist-info, .egg-info, .egg or .egg-link that stands for it.
    entry: Path

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()

    def listed_files(self, starting: tuple[str, ...] = ("",)) -> list[str]:
        """Returns the paths in the project's RECORD that start with one of `starting`, made absolute."""
        site = str(self.entry.parent)
        try:
            rows = list(record_rows((self.entry / "RECORD").read_bytes()))
        except (OSError, FormatError):
            return []
        return [os.path.normpath(os.path.join(site, row[0])) for row in rows if row[0].startswith(starting)]

    def files(self, python: str) -> list[str]:
        """Returns the paths to delete to uninstall the project. Some may be gone already, or be folders.

        A project without a RECORD is refused: a guess could delete other projects' files in a shared namespace.
        """
        if listed := self.listed_files():
            return [*_tree(self.entry), *listed]
        command = shlex.join([python, "-m", "pip", "uninstall", self.name])
        way_out = "with the tool that installed it" if self.entry.suffix == ".dist-info" else f"first: {command}"
        raise UserError(printable(f"{self.entry} has no RECORD of the files of {self}. Remove it {way_out}"))


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="surrogateescape")
    except OSError:
        return ""


def projects_in(folder: str) -> list[Project]:
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        return []
    kinds = (".dist-info", ".egg-info", ".egg", ".egg-link")
    return [_project(Path(folder, name)) for name in names if name.endswith(kinds)]


def _project(entry: Path) -> Project:
    # The entry's name serves where the metadata is damaged.
    name, _, rest = entry.stem.partition("-")
    info = entry / "EGG-INFO" if entry.suffix == ".egg" else entry
    if entry.suffix == ".egg-link":
        name, rest = entry.stem, ""
        checkout = os.path.normpath(entry.parent / read_text(entry).partition("\n")[0].strip())
        info = Path(checkout, f"{name.replace('-', '_')}.egg-info")
    headers = fields_of(read_text(info / "METADATA") or read_text(info / "PKG-INFO"))
    version = str(headers.get("Version", rest.partition("-")[0]))
    requirements = values_of(headers, "Requires-Dist")
    return Project(canonicalize_name(str(headers.get("Name", name))), version, requirements, entry)


def _tree(path: Path) -> Iterator[str]:
    yield str(path)
    if not path.is_symlink():
        for parent, folders, files in os.walk(path):
            yield from (f"{parent}/{name}" for name in folders + files)
