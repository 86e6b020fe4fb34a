"""A checkout's manifest is a JSON object. A name's value is FILE or PROGRAM and a SHA-256, or LINK and a target."""

import os
from pathlib import Path

from rocm_wheels.base.errors import UserError

FILE = "f"
PROGRAM = "x"
LINK = "l"

# Lies beside the manifest, where it is in no action's key, and holds the checkout's path.
LOCATION = "location"


def location_of(beside: Path) -> Path:
    """`beside` is the manifest, or another file in its folder."""
    saved = beside.resolve().with_name(LOCATION)
    if not saved.exists():
        raise UserError(f"{saved} is missing. A checkout builds only on this machine, without Bazel's sandbox.")
    return Path(os.fsdecode(saved.read_bytes()))
