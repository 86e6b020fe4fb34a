"""Copies sets of finished wheels into one folder, after checking that the wheels of each set meet each other's pins."""

import shutil
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.release.finishing.requests import GatherRequest, WheelSet
from rocm_wheels.release.finishing.sets import conflicts
from rocm_wheels.wheel.metadata import name_and_version, wheels_in


def gather_wheels(request: GatherRequest, folder: Path) -> None:
    gathered: dict[str, Path] = {}
    for wheel_set in request.sets:
        for wheel in _checked(wheel_set, request.label):
            # A wheel whose tags serve several Pythons is taken from the first.
            gathered.setdefault(wheel.name, wheel)
    folder.mkdir(exist_ok=True)
    for name, wheel in gathered.items():
        shutil.copyfile(wheel, folder / name)


def _checked(wheel_set: WheelSet, label: str) -> list[Path]:
    wheels = wheels_in(wheel_set.folders)
    projects: dict[str, Path] = {}
    for wheel in wheels:
        project = name_and_version(wheel.name)[0]
        if (other := projects.setdefault(project, wheel)) != wheel:
            raise UserError(f"{label}: {other} and {wheel} are both the project {project}. Keep one.")
    if faults := conflicts({wheel.name: wheel for wheel in wheels}, wheel_set.python):
        way_out = "Use sources that go together. A wheel's pins follow its `deps`, so list the other wheel there."
        raise UserError("\n  ".join([f"{label}: pip could not install these together.", *faults, way_out]))
    return wheels
