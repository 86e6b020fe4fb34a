"""Tells that a file has changed, without reading it."""

import os
from pathlib import Path


def status_text(status: os.stat_result) -> str:
    """Nothing can set a file's ctime back, so this differs even where its size and mtime were kept."""
    return f"{status.st_ino} {status.st_mode} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def status_of(path: Path) -> str:
    return status_text(path.stat())
