"""The format of a checkout's manifest.

It is a JSON object that maps each path to FILE or PROGRAM followed by a SHA-256, or to LINK followed by a target.
"""

import os
from pathlib import Path

from rocm_wheels.base.errors import UserError

FILE = "f"
PROGRAM = "x"
LINK = "l"

# The file that holds the checkout's path. It lies beside the manifest, so that the path is in no action's key.
LOCATION = "location"


def location_of(beside: Path) -> Path:
    """Returns the checkout's folder, given its manifest or another file in the manifest's folder."""
    saved = beside.resolve().with_name(LOCATION)
    if not saved.exists():
        raise UserError(f"{saved} is missing. A checkout builds only on this machine, without Bazel's sandbox.")
    return Path(os.fsdecode(saved.read_bytes()))
