"""Reads what an environment holds, however pip, uv, conda or setup.py installed it."""

import contextlib
import csv
import os
from collections.abc import Iterator
from dataclasses import dataclass
from email.message import Message
from email.parser import HeaderParser
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.utils import canonicalize_name

from rocm_wheels.errors import UserError

# It lists the eggs, and the checkouts of `setup.py develop`.
EASY_INSTALL = "easy-install.pth"


@dataclass(frozen=True)
class Project:
    # Normalised.
    name: str
    version: str
    requirements: list[str]
    # The .dist-info, .egg-info, .egg or .egg-link that stands for it.
    entry: Path
    # The folder of its metadata.
    info: Path

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()

    def listed_files(self, starting: tuple[str, ...] = ("",)) -> list[str]:
        """Returns what its RECORD names, of the paths that start so."""
        site = str(self.entry.parent)
        try:
            rows = list(csv.reader(read_text(self.entry / "RECORD").splitlines()))
        except csv.Error:
            return []
        return [os.path.normpath(os.path.join(site, row[0])) for row in rows if row and row[0].startswith(starting)]

    def files(self, scripts: str) -> list[str]:
        """Returns what goes when it is removed. Some may be gone already, or be folders."""
        own = list(_tree(self.entry))
        if listed := self.listed_files():
            return own + listed
        if lines := read_text(self.entry / "installed-files.txt").splitlines():
            return own + [os.path.normpath(self.entry / line) for line in lines]
        # setup.py keeps no list of files.
        with contextlib.suppress(TypeError, ValueError):
            points = PathDistribution(self.info).entry_points
            own += [f"{scripts}/{p.name}" for p in points if p.group.endswith("_scripts") and "/" not in p.name]
        if self.path_line():
            return own
        names = filter(str.isidentifier, read_text(self.entry / "top_level.txt").split())
        if tops := [self.entry.with_name(name + end) for name in names for end in ("", ".py")]:
            return own + [file for top in tops for file in _tree(top)]
        raise UserError(f"{self.entry} does not list the files of {self}. Remove it with the tool that installed it.")

    def path_line(self) -> str:
        """Returns the path that it added to easy-install.pth, if it is of a kind that does."""
        if self.entry.suffix == ".egg-link":
            return str(self.info.parent)
        return str(self.entry) if self.entry.suffix == ".egg" else ""


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="surrogateescape")
    except OSError:
        return ""


def headers_of(metadata: str) -> Message:
    return HeaderParser().parsestr(metadata.partition("\n\n")[0])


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
    headers = headers_of(read_text(info / "METADATA") or read_text(info / "PKG-INFO"))
    version = str(headers.get("Version", rest.partition("-")[0]))
    requirements = list(map(str, headers.get_all("Requires-Dist", [])))
    return Project(canonicalize_name(str(headers.get("Name", name))), version, requirements, entry, info)


def _tree(path: Path) -> Iterator[str]:
    yield str(path)
    if not path.is_symlink():
        for parent, folders, files in os.walk(path):
            yield from (f"{parent}/{name}" for name in folders + files)
