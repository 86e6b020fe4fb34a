"""Joins a binary that TheRock split with its code, which lies in kpack archives, mostly in other wheels."""

import dataclasses
import fnmatch
import glob
import posixpath
from collections.abc import Sequence

from rocm_wheels.audit.dist_info import installed_path
from rocm_wheels.audit.tally import Tally
from rocm_wheels.audit.wheel import Library, Wheel


def companions(wheel: Wheel, wheels: Sequence[Wheel]) -> list[Wheel]:
    """Returns the wheel and those that may be parts of the same build. A folder may hold several builds."""

    def goes_with(other: Wheel) -> bool:
        tags = wheel.info.tags
        suits = bool(tags & other.info.tags) or any(tag.abi == "none" for tag in tags | other.info.tags)
        return suits and other.info.version == wheel.info.version and other.info.project != wheel.info.project

    return [wheel, *filter(goes_with, wheels)]


def joined(library: Library, wheels: Sequence[Wheel]) -> Library:
    if not library.marker:
        return library
    folder = posixpath.dirname(installed_path(library.name))
    patterns = [
        glob.escape(posixpath.normpath(posixpath.join(folder, path))).replace("@GFXARCH@", "*")
        for path in library.marker.search_paths
    ]
    # Two wheels that install the same archive leave one.
    archives = {installed_path(row.name): row for wheel in wheels for row in wheel.libraries if row.packed}
    tally = Tally()
    kernels: dict[str, list[str]] = {}
    for path, archive in archives.items():
        packed = archive.packed.get(library.marker.owner)
        if packed and any(fnmatch.fnmatchcase(path, pattern) for pattern in patterns):
            tally.add_amounts(packed.tally)
            for target, names in packed.kernels.items():
                kernels.setdefault(target, []).extend(names)
    # The archive's own row reports these.
    tally.wrong_labels.clear()
    tally.compare(kernels, {target: amount.code_objects for target, amount in tally.targets.items()})
    return dataclasses.replace(library, tally=tally)
