"""Detects that a file has changed from its status alone, without reading it."""

import os
from pathlib import Path


def status_text(status: os.stat_result) -> str:
    """Includes the ctime, which programs cannot set, so an edit shows even if it keeps the size and the mtime."""
    return f"{status.st_ino} {status.st_mode} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def status_of(path: Path) -> str:
    return status_text(path.stat())
