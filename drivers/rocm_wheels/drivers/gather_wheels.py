"""Puts finished wheels in one folder, if they satisfy their pins on each other."""

import shutil
from pathlib import Path

from absl import flags

from rocm_wheels.drivers.program import run_driver
from rocm_wheels.errors import UserError
from rocm_wheels.finishing.metadata import wheels_in
from rocm_wheels.finishing.requests import GatherRequest
from rocm_wheels.finishing.sets import conflicts

_OUTPUT = flags.DEFINE_string("output", None, "The folder for the wheels.", required=True)


def main(request: GatherRequest, _: list[str]) -> None:
    wheels = wheels_in(request.folders)
    if faults := conflicts({wheel.name: wheel for wheel in wheels}, request.python):
        way_out = "Lock sources that go together, or correct the checkout's requirements."
        raise UserError("\n  ".join([f"{request.label}: pip could not install these together.", *faults, way_out]))
    Path(_OUTPUT.value).mkdir(exist_ok=True)
    for wheel in wheels:
        shutil.copyfile(wheel, Path(_OUTPUT.value, wheel.name))


if __name__ == "__main__":
    run_driver(GatherRequest, main)
