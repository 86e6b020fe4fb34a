"""Matches a binary with the GPU code that TheRock split out of it into kpack archives, usually in other wheels."""

import dataclasses
import fnmatch
import glob
import posixpath
from collections.abc import Sequence

from rocm_wheels.wheel.audit.members import Kind
from rocm_wheels.wheel.audit.tally import Tally
from rocm_wheels.wheel.audit.wheel import Library, ScannedWheel
from rocm_wheels.wheel.metadata import site_path


def companions(wheel: ScannedWheel, wheels: Sequence[ScannedWheel]) -> list[ScannedWheel]:
    """Returns the wheel and those that may be parts of the same build. A folder may hold several builds."""
    version, project = wheel.info.version, wheel.info.project
    return [wheel, *(other for other in wheels if other.info.version == version and other.info.project != project)]


def joined(library: Library, wheels: Sequence[ScannedWheel]) -> Library:
    if not library.marker:
        return library
    folder = posixpath.dirname(site_path(library.name))
    patterns = [
        glob.escape(posixpath.normpath(posixpath.join(folder, path))).replace("@GFXARCH@", "*")
        for path in library.marker.search_paths
    ]
    # If two wheels install an archive at the same path, it counts once.
    archives = {site_path(row.name): row for wheel in wheels for row in wheel.libraries if row.packed}
    reached = [it for path, it in archives.items() if any(fnmatch.fnmatchcase(path, pattern) for pattern in patterns)]
    return dataclasses.replace(library, tally=_tally_of(library.marker.owner, reached))


def split_owners(wheels: Sequence[ScannedWheel]) -> set[str]:
    """Returns the names under which the wheels' split binaries look for their code."""
    return {library.marker.owner for wheel in wheels for library in wheel.libraries if library.marker}


def absent_binaries(wheel: ScannedWheel, wheels: Sequence[ScannedWheel]) -> list[Library]:
    """Returns a row for each binary that has code in the wheel's archives, and is itself in none of `wheels`."""
    archives: dict[str, list[Library]] = {}
    for library in wheel.libraries:
        for owner in library.packed:
            archives.setdefault(owner, []).append(library)
    return [
        Library(owner, Kind.KPACK, [it.name for it in archives[owner]], _tally_of(owner, archives[owner]))
        for owner in sorted(archives.keys() - split_owners(wheels))
    ]


def _tally_of(owner: str, archives: Sequence[Library]) -> Tally:
    tally = Tally()
    kernels: dict[str, list[str]] = {}
    for archive in archives:
        if packed := archive.packed.get(owner):
            tally.add_amounts(packed.tally)
            for target, names in packed.kernels.items():
                kernels.setdefault(target, []).extend(names)
    # The archive's own row reports these.
    tally.wrong_labels.clear()
    tally.compare(kernels, {target: amount.code_objects for target, amount in tally.targets.items()})
    return tally
