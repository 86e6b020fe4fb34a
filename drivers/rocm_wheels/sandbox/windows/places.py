"""Where a build's files lie. Many of Windows's tools stop at 259 characters, so each name is short."""

import hashlib
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.sandbox.windows.limits import MAX_PATH
from rocm_wheels.sandbox.windows.machine import Machine

_VARIABLE = "ROCM_WHEELS_WORK"
# hipcc, and upstream's scripts, put paths into command lines unquoted.
_PLAIN_PATH = re.compile(r"([A-Za-z]:)?[\w./-]+", re.ASCII)


def work_root(machine: Machine) -> Path:
    text = machine.variable(_VARIABLE).strip().strip('"') or f"{machine.variable('SYSTEMDRIVE') or 'C:'}/rw"
    root = Path(text)
    if not root.is_absolute() or not _PLAIN_PATH.fullmatch(root.as_posix()):
        raise UserError(
            f"builds cannot work in {text}. Set {_VARIABLE} to a short absolute path with a drive, "
            "such as C:\\rw, that has no space and only ASCII letters, digits and ._-"
        )
    try:
        root.mkdir(parents=True, exist_ok=True)
        probe = tempfile.TemporaryDirectory(dir=root)
    except OSError as error:
        raise UserError(f"cannot write in {text}: {error.strerror}. Set {_VARIABLE} to another folder.") from error
    with probe as folder:
        _require_long_paths(Path(folder))
    return root


def _require_long_paths(folder: Path) -> None:
    """Requires long paths to be enabled: torch's submodules have such files, though they are never compiled."""
    half = "x" * (MAX_PATH // 2)
    try:
        (folder / half / half).mkdir(parents=True)
    except OSError as error:
        raise UserError(
            f"this Windows allows no path over {MAX_PATH} characters. As an administrator, run: reg add "
            r"HKLM\SYSTEM\CurrentControlSet\Control\FileSystem /v LongPathsEnabled /t REG_DWORD /d 1 /f"
        ) from error


def short_name(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:8]


@dataclass(frozen=True)
class Places:
    """One step's folders. Their paths are the same in each build of a target, so its compiles hit the cache."""

    work: Path

    @property
    def source(self) -> Path:
        return self.work / "s"

    @property
    def build(self) -> Path:
        return self.work / "b"

    @property
    def dist(self) -> Path:
        return self.work / "d"

    @property
    def prefix(self) -> Path:
        return self.work / "p"

    @property
    def temporary(self) -> Path:
        return self.work / "t"

    @property
    def unpacked(self) -> Path:
        return self.work / "u"

    @property
    def venv(self) -> Path:
        return self.work / "v"
