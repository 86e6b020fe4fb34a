"""Unpacks, patches and prepares a project's source, and writes it as one tar file."""

from pathlib import Path

from absl import flags

from rocm_wheels.base.requests import PrepareRequest
from rocm_wheels.building.source import prepare_source
from rocm_wheels.cli.drivers.host_flag import current_host
from rocm_wheels.cli.drivers.program import run_driver

_OUTPUT = flags.DEFINE_string("output", None, "The tar file to write.", required=True)

if __name__ == "__main__":
    run_driver(PrepareRequest, lambda request, _: prepare_source(request, current_host(), Path(_OUTPUT.value)))
