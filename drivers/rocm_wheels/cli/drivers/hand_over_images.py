"""Packs AOTriton's images for a Windows build."""

from pathlib import Path

from absl import flags

from rocm_wheels.building.aotriton.hand_over import HandOverRequest, hand_over
from rocm_wheels.cli.drivers.program import run_driver

_ARCHIVE = flags.DEFINE_string("archive", None, "The tar file to write.", required=True)

if __name__ == "__main__":
    run_driver(HandOverRequest, lambda request, _: hand_over(request, Path(_ARCHIVE.value)))
