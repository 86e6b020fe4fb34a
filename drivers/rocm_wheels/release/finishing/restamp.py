"""Gives finished wheels the version of another channel. It needs no Bazel or sandbox, and leaves libraries alone."""

import datetime
import os
import shutil
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.utils import NormalizedName
from packaging.version import Version

from rocm_wheels.base.errors import UserError
from rocm_wheels.release.finishing.sbom import SBOM_FILE, renamed_sbom
from rocm_wheels.release.finishing.stamp import rename
from rocm_wheels.wheel.channels import promoted
from rocm_wheels.wheel.draft import Draft, Member
from rocm_wheels.wheel.metadata import name_and_version
from rocm_wheels.wheel.reader import refusing_damage


def restamp(wheel: Path, folder: Path, version: Version, pins: Mapping[NormalizedName, Version]) -> Path:
    """Writes the wheel into `folder` with another version, and with its exact pins on `pins` moved to those."""
    folder.mkdir(parents=True, exist_ok=True)
    with (
        refusing_damage(wheel.name),
        zipfile.ZipFile(wheel) as archive,
        tempfile.TemporaryDirectory(dir=folder) as scratch,
    ):
        draft = Draft(archive, wheel.name, Path(scratch))
        draft.metadata.move_pins(version, pins)
        rename(draft, version)
        if (sbom := f"{draft.dist_info}/{SBOM_FILE}") in draft.members:
            draft.members[sbom] = Member(renamed_sbom(draft.read(sbom), draft.name))
        return draft.write(Path(scratch), jobs=os.cpu_count() or 1, compress=True).replace(folder / draft.name)


def promote(wheels: Sequence[Path], folder: Path, channel: str, date: datetime.date | None = None) -> list[Path]:
    """Writes a set into `folder` with the channel's versions, and returns the new files in the same order.

    The set may hold a project for several Pythons, but in one version. A wheel that keeps its version is copied.
    """
    versions: dict[NormalizedName, Version] = {}
    for project, version in (name_and_version(wheel.name) for wheel in wheels):
        if versions.setdefault(project, version) != version:
            raise UserError(f"{project} is given as {versions[project]} and as {version}. Promote one set at a time.")
    pins = {project: new for project, old in versions.items() if (new := promoted(old, channel, date)) != old}
    folder.mkdir(parents=True, exist_ok=True)
    results = []
    for wheel in wheels:
        if new_version := pins.get(name_and_version(wheel.name)[0]):
            results.append(restamp(wheel, folder, new_version, pins))
        else:
            results.append(Path(shutil.copyfile(wheel, folder / wheel.name)))
    return results
