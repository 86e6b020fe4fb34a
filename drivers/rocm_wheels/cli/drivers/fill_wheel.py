"""Puts the real files in the place of a built wheel's placeholders, for the builds that depend on it."""

from pathlib import Path

from absl import flags

from rocm_wheels.building.placeholders.filling import fill_wheel
from rocm_wheels.building.placeholders.requests import FillRequest
from rocm_wheels.cli.drivers.program import run_driver

_OUTPUT = flags.DEFINE_string("output", None, "Where to put the wheel.", required=True)

if __name__ == "__main__":
    run_driver(FillRequest, lambda request, _: fill_wheel(request, Path(_OUTPUT.value)))
