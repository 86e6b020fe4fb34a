"""Compiles one shard of a project's files."""

from pathlib import Path

from absl import flags

from rocm_wheels.building.sharding.requests import ShardRequest
from rocm_wheels.building.sharding.shard import compile_shard
from rocm_wheels.cli.drivers.host_flag import current_host
from rocm_wheels.cli.drivers.program import run_driver

_OUTPUT = flags.DEFINE_string("output", None, "Where to put the compile cache's entries.", required=True)

if __name__ == "__main__":
    run_driver(ShardRequest, lambda request, _: compile_shard(request, current_host(), Path(_OUTPUT.value)))
