"""Makes the virtual environment that holds a root's wheels."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from rocm_wheels.errors import UserError
from rocm_wheels.requests import real_name
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox


def wheels_by_project(wheels: Sequence[Path]) -> dict[str, Path]:
    projects: dict[str, Path] = {}
    for wheel in wheels:
        name = real_name(wheel)
        try:
            project = parse_wheel_filename(name)[0]
        except InvalidWheelFilename as error:
            raise UserError(f"{wheel} is not named as a wheel is. Keep the name that it came with.") from error
        if (other := real_name(projects.setdefault(project, wheel))) != name:
            raise UserError(f"the dependencies hold {project} twice: {other} and {name}. Keep one.")
    return projects


def make_venv(sandbox: Sandbox, python: str, wheels: Sequence[Path]) -> None:
    """The root's own Python packages stay visible, behind the wheels."""
    mounts = {f"{layout.INPUTS}/{real_name(wheel)}": wheel for wheel in wheels_by_project(wheels).values()}
    steps = {
        "make a virtual environment": [python, "-m", "venv", "--without-pip", "--system-site-packages", layout.VENV]
    }
    for path in mounts:
        steps[f"install {Path(path).name}"] = [layout.PYTHON, "-m", "installer", "--no-compile-bytecode", path]
    for purpose, argv in steps.items():
        command = sandbox.plus(read_only=mounts).command(argv, layout.WORK)
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
        if result.returncode:
            raise UserError(f"cannot {purpose}: {result.stderr.strip().rpartition(chr(10))[2]}")
