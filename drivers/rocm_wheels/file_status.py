"""Tells that a file has changed, without reading it."""

from pathlib import Path


def status_of(path: Path) -> str:
    """Nothing can set a file's ctime back, so this differs even where its size and mtime were kept."""
    status = path.stat()
    return f"{status.st_ino} {status.st_mode} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
