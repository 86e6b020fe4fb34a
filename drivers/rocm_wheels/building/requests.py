"""The requests that the rules write and the drivers read. Paths are relative to the execution root."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.sdk import Sdk


@dataclass(frozen=True)
class RootRequest:
    sdk: Sdk
    layers: Sequence[Path]
    isolation: str


@dataclass(frozen=True)
class PrepareRequest:
    label: str
    recipe: str
    root: RootRequest
    # The first holds the project's folder. Later ones are unpacked into that folder.
    archives: Sequence[Path]
    # Source files by their path in the tree.
    files: Mapping[str, Path]
    # A quilt series in the tree, applied before `patches`, and the patches of it to leave out.
    series: str
    skip_series_patches: Sequence[str]
    patches: Sequence[Path]


@dataclass(frozen=True)
class BuildRequest:
    label: str
    recipe: str
    root: RootRequest
    source: Path
    gfx: Sequence[str]
    env: Mapping[str, str]
    config_settings: Mapping[str, str]
    # Wheels to install first: .whl files, or the bundles that other builds wrote.
    wheels: Sequence[Path]
    compile_cache: str
