"""Refuses the commands that have no meaning on Windows."""

import sys

from rocm_wheels.base.errors import UserError


def require_linux(command: str, way_out: str = "docs/guides/windows.md tells how to build for Windows.") -> None:
    if sys.platform != "linux":
        raise UserError(f"`{command}` runs on Linux only. {way_out}")
