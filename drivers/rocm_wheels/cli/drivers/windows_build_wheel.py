"""Runs a project's own build on Windows."""

from pathlib import Path

from absl import flags

from rocm_wheels.base.requests import BuildRequest
from rocm_wheels.building.windows.wheel import build_wheel
from rocm_wheels.cli.drivers.host_flag import current_host
from rocm_wheels.cli.drivers.program import run_driver

_OUTPUT = flags.DEFINE_string("output", None, "Where to put the wheel.", required=True)

if __name__ == "__main__":
    run_driver(BuildRequest, lambda request, _: build_wheel(request, current_host(), Path(_OUTPUT.value)))
