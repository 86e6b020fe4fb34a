"""Joins AOTriton's library and each processor's images into one install prefix."""

from pathlib import Path

from absl import flags

from rocm_wheels.building.aotriton.prefix import MergeRequest, merge_prefix
from rocm_wheels.cli.drivers.program import run_driver

_OUTPUT = flags.DEFINE_string("output", None, "The folder for the prefix.", required=True)
_ARCHIVE = flags.DEFINE_string("archive", None, "Where to write the prefix as a tar file.", required=True)


def main(request: MergeRequest, _: list[str]) -> None:
    merge_prefix(request, Path(_OUTPUT.value), Path(_ARCHIVE.value))


if __name__ == "__main__":
    run_driver(MergeRequest, main)
