"""Takes the Python files that a build only copies out of its source."""

from pathlib import Path

from absl import flags

from rocm_wheels.building.placeholders.holding import hold_back
from rocm_wheels.building.placeholders.requests import HoldRequest
from rocm_wheels.cli.drivers.host_flag import current_host
from rocm_wheels.cli.drivers.program import run_driver

_OUTPUT = flags.DEFINE_string("output", None, "The zip file to write them to.", required=True)
_REST = flags.DEFINE_string("rest", None, "Where to write the manifest with their placeholders.", required=True)

if __name__ == "__main__":
    run_driver(
        HoldRequest, lambda request, _: hold_back(request, current_host(), Path(_OUTPUT.value), Path(_REST.value))
    )
