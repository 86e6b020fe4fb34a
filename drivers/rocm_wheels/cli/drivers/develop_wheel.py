"""Brings a kept build tree up to date with a project's source, and runs the project's own build in it again."""

from pathlib import Path

from absl import flags

from rocm_wheels.building.develop import DevelopRequest, develop_wheel
from rocm_wheels.cli.drivers.host_flag import current_host
from rocm_wheels.cli.drivers.program import run_driver

_OUTPUT = flags.DEFINE_string("output", None, "Where to put the wheel.", required=True)

if __name__ == "__main__":
    run_driver(DevelopRequest, lambda request, _: develop_wheel(request, current_host(), Path(_OUTPUT.value)))
