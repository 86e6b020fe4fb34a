"""Makes a wheel with placeholders portable, and compresses it. An edit to what they stand for repeats neither."""

from pathlib import Path

from absl import flags

from rocm_wheels.cli.drivers.host_flag import current_host
from rocm_wheels.cli.drivers.program import run_driver
from rocm_wheels.release.finishing.finish import repair_wheel
from rocm_wheels.release.finishing.requests import RepairRequest

_OUTPUT = flags.DEFINE_string("output", None, "Where to put the wheel.", required=True)

if __name__ == "__main__":
    run_driver(RepairRequest, lambda request, _: repair_wheel(request, current_host(), Path(_OUTPUT.value)))
