"""Records a project's compiles, and writes what each shard needs."""

from pathlib import Path

from absl import flags

from rocm_wheels.building.sharding.configure import configure
from rocm_wheels.building.sharding.requests import ConfigureRequest
from rocm_wheels.cli.drivers.host_flag import current_host
from rocm_wheels.cli.drivers.program import run_driver

_COMMON = flags.DEFINE_string("common", None, "Where to put the archive that every shard gets.", required=True)

if __name__ == "__main__":
    run_driver(ConfigureRequest, lambda request, _: configure(request, current_host(), Path(_COMMON.value)))
