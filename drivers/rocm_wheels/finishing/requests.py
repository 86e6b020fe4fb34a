"""The requests of the steps that follow a build. No build depends on this module."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Stamp:
    # The local version, without its plus sign.
    local: str = ""
    build_number: int = 1
    # The folders of the finished wheels that this one must pin.
    siblings: Sequence[Path] = ()


@dataclass(frozen=True)
class FinishRequest:
    label: str
    wheel: Path
    gfx: Sequence[str]
    gpu_libraries: Sequence[str]
    # Members in which upstream builds some kernels for some targets only.
    partial_gpu_libraries: Sequence[str] = ()
    # Those whose AOTriton images the wheel must hold.
    image_processors: Sequence[str] = ()
    # Lines for the report.
    notes: Sequence[str] = ()
    stamp: Stamp = Stamp()
    # The folders of finished wheels that an unstamped wheel must be installable with.
    dependencies: Sequence[Path] = ()


@dataclass(frozen=True)
class GatherRequest:
    label: str
    folders: Sequence[Path]
