"""The requests that the rules write and the drivers read. Paths are relative to the execution root."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rocm_wheels.base.sdk import Sdk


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
    # Further files; see manifests.py. All but the placeholders come from the checkout that `anchor` leads to.
    manifest: Path | None = None
    anchor: Path | None = None


@dataclass(frozen=True)
class BuildRequest:
    label: str
    recipe: str
    root: RootRequest
    source: Path
    gfx: Sequence[str]
    env: Mapping[str, str]
    config_settings: Mapping[str, str]
    # To install first: .whl files, or the outputs of other builds.
    wheels: Sequence[Path]
    compile_cache: str
    # Choices that the rules made for the recipe.
    options: Mapping[str, str] = field(default_factory=dict)
    # Archives to unpack beside the source, by the names that the recipe knows them under.
    archives: Mapping[str, Path] = field(default_factory=dict)
    split_compiles: bool = True
    # The results of compile shards; see compiling/shard_results.py.
    shards: Sequence[Path] = ()


@dataclass(frozen=True)
class PythonRequest:
    label: str
    root: RootRequest
    # .whl files, or folders that hold them.
    wheels: Sequence[Path]
    gfx: Sequence[str] = ()


def name_file(built: Path) -> Path:
    """Bazel fixes an output's name before the build, so a built wheel's real name lies beside it."""
    return built.with_suffix(".name")


def real_name(wheel: Path) -> str:
    return wheel.name if wheel.suffix == ".whl" else name_file(wheel).read_text(encoding="utf-8")
