"""A small summary of a finished wheel. Dependants read it instead of the wheel, so most edits do not rerun them."""

import contextlib
import json
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.records import MAX_TEXT_BYTES, from_plain
from rocm_wheels.wheel.audit.findings import PROVENANCE_FILE
from rocm_wheels.wheel.metadata import SITE, installed_path
from rocm_wheels.wheel.reader import Wheel, open_wheel

PROVENANCE_VERSION = 1
# No Debian package can have these names.
FROM_CONDA_FORGE = "(conda-forge)"
FROM_SOURCE = "(built from source)"

_LIBRARY = re.compile(r"[^/]+\.so(\.[^/]+)?")


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    architecture: str
    # Debian's source package, or FROM_CONDA_FORGE or FROM_SOURCE.
    source: str


@dataclass(frozen=True)
class Bundled:
    soname: str
    member: str
    # The file's path in the build environment, and its hash before the repair changed it.
    path: str
    sha256: str
    # None for a file that no package owns.
    package: Package | None


@dataclass(frozen=True)
class Libraries:
    """Where a wheel's libraries come from. It is a part of the provenance."""

    # The members that the dynamic loader links.
    linked: Sequence[str] = ()
    bundled: Sequence[Bundled] = ()
    # For each soname, the project whose wheel supplies it.
    from_dependencies: Mapping[str, str] = field(default_factory=dict)
    from_rocm: Sequence[str] = ()
    # Those that the declaration leaves to the user's system.
    external: Sequence[str] = ()


@dataclass(frozen=True)
class Summary:
    name: str
    built_name: str
    # Paths in site-packages, by the names under which a library may be asked for.
    libraries: Mapping[str, str]


def recorded_libraries(wheel: Wheel) -> Libraries:
    """Returns the libraries in the wheel's provenance record, or none for a wheel that we did not finish."""
    if not (member := wheel.files.get(PROVENANCE_FILE)):
        return Libraries()
    with contextlib.suppress(KeyError, RecursionError, TypeError, ValueError), wheel.archive.open(member) as file:
        provenance = json.loads(file.read(MAX_TEXT_BYTES))
        if provenance["version"] == PROVENANCE_VERSION:
            return from_plain(Libraries, provenance["libraries"], f"{wheel.file_name}: {PROVENANCE_FILE}")
    raise UserError(
        f"the {PROVENANCE_FILE} of {wheel.file_name} is not of version {PROVENANCE_VERSION}. Build it anew."
    )


def summarise(file: Path, built_name: str) -> Summary:
    with open_wheel(file) as wheel:
        paths = sorted(path for part, path in map(installed_path, wheel.members) if part == SITE)
        bundled = recorded_libraries(wheel).bundled
    libraries = {name: path for path in paths if _LIBRARY.fullmatch(name := posixpath.basename(path))}
    return Summary(file.name, built_name, libraries | {library.soname: library.member for library in bundled})
