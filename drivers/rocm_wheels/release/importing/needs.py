"""Reads from wheels' metadata which other wheels they require, and which modules can be imported from them."""

import re
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from packaging.utils import NormalizedName, canonicalize_name

from rocm_wheels.base.requests import real_name
from rocm_wheels.release.finishing.summary import Libraries, recorded_libraries
from rocm_wheels.wheel.metadata import SITE, Metadata, installed_path, name_and_version
from rocm_wheels.wheel.reader import open_wheel

# Matches a Python module's path. A .so without an ABI tag is left out, since it may be a plain library.
_MODULE = re.compile(r"((?:\w+/)*\w+)(?:\.py|\.(?:cpython-[\w-]+|abi3)\.so|(?:\.cp\w+-win_amd64)?\.pyd)")


class Member(NamedTuple):
    # As RECORD gives it. Nothing has checked that of a dependency, so the zip's own checksum is here too.
    hash: str
    checksum: int
    size: int
    is_executable: bool


@dataclass(frozen=True)
class Installable:
    path: Path
    name: str
    project: NormalizedName
    metadata: Metadata
    libraries: Libraries
    dist_info: str
    members: Mapping[str, Member]

    @classmethod
    def read(cls, path: Path) -> "Installable":
        with open_wheel(path, real_name(path)) as it:
            hashes = it.read_record()
            members = {
                name: Member(hashes.get(name, ""), info.CRC, info.file_size, bool(info.external_attr >> 16 & 0o111))
                for name, info in zip(it.members, map(it.archive.getinfo, it.members), strict=True)
            }
            return cls(
                path,
                it.file_name,
                canonicalize_name(it.project),
                it.read_metadata(),
                recorded_libraries(it),
                it.folders[0],
                members,
            )

    def default_modules(self) -> list[str]:
        """Returns the modules that the metadata lists, else the one named after the project, else all public ones."""
        paths = (path for part, path in map(installed_path, self.members) if part == SITE)
        found = {match[1].removesuffix("/__init__").replace("/", ".") for p in paths if (match := _MODULE.fullmatch(p))}
        # In a namespace package, the outermost modules lie below the top.
        outermost = sorted(it for it in found if not any(it[: dot.start()] in found for dot in re.finditer(r"\.", it)))
        public = [name for name in outermost if not name.startswith("_")]
        namesakes = [name for name in outermost if canonicalize_name(name) == self.project]
        return self.metadata.import_names() or namesakes or public or outermost


@dataclass(frozen=True)
class Needs:
    # The wheels under test, and then those that they require.
    wheels: Sequence[Installable]
    # Requirements that no wheel on offer is for, and wheels on offer that nothing requires.
    unmet: Sequence[NormalizedName]
    undeclared: Sequence[NormalizedName]
    # A sentence for each wheel that is installed though a requirement rules out its version.
    mismatches: Sequence[str]


def declared_needs(tested: Sequence[Installable], offered: Sequence[Path], python: str) -> Needs:
    """Of two wheels on offer for one project, the first is taken."""
    on_offer = {name_and_version(path.name)[0]: path for path in reversed(offered)}
    chosen = {wheel.project: wheel for wheel in tested}
    pending = deque((project, "") for project in chosen)
    seen, unmet, mismatches = set(pending), set(), set()
    while pending:
        dependant, extra = pending.popleft()
        for requirement in chosen[dependant].metadata.requirements_for(python, extra):
            project = canonicalize_name(requirement.name)
            if project not in chosen and project not in on_offer:
                unmet.add(project)
                continue
            if project not in chosen:
                chosen[project] = Installable.read(on_offer[project])
            if not requirement.specifier.contains(version := chosen[project].metadata.version, prereleases=True):
                mismatches.add(f"{dependant} requires {project}{requirement.specifier}, and was tried with {version}.")
            fresh = {(project, name) for name in ("", *requirement.extras)} - seen
            seen |= fresh
            pending += sorted(fresh)
    return Needs(list(chosen.values()), sorted(unmet), sorted(on_offer.keys() - chosen.keys()), sorted(mismatches))
