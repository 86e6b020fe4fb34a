"""The JSON requests that the Bazel rules write and the drivers read. Paths are relative to the execution root."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rocm_wheels.base.sdk import Sdk


@dataclass(frozen=True)
class RootfsRequest:
    sdk: Sdk
    layers: Sequence[Path]
    isolation: str


@dataclass(frozen=True)
class PrepareRequest:
    label: str
    recipe: str
    rootfs: RootfsRequest
    # The first archive holds the project's top folder. Later ones are unpacked into that folder.
    archives: Sequence[Path]
    # Source files by their path in the tree.
    files: Mapping[str, Path]
    # The path in the tree of a quilt series, which is applied before `patches`, and the series' patches to skip.
    series: str
    skip_series_patches: Sequence[str]
    patches: Sequence[Path]
    # A list of further source files and their hashes; see stacks/manifests.py. Except for placeholders, they are copied
    # from the checkout that `anchor` points to.
    manifest: Path | None = None
    anchor: Path | None = None


@dataclass(frozen=True, kw_only=True)
class BuildFlags:
    """The flags that //config:build_flags lists, under their own names."""

    compile_cache: str = "off"
    precompile_headers: bool = True
    split_compiles: bool = True


@dataclass(frozen=True)
class BuildRequest(BuildFlags):
    label: str
    recipe: str
    rootfs: RootfsRequest
    source: Path
    gfx: Sequence[str]
    env: Mapping[str, str]
    config_settings: Mapping[str, str]
    # Wheels to install before the build: .whl files, or the outputs of other builds.
    wheels: Sequence[Path]
    # Choices that the rules made for the recipe.
    options: Mapping[str, str] = field(default_factory=dict)
    # Archives to unpack beside the source, by the names that the recipe knows them under.
    archives: Mapping[str, Path] = field(default_factory=dict)
    # The results of compile shards; see compiling/shard_results.py.
    shards: Sequence[Path] = ()


@dataclass(frozen=True)
class PythonRequest:
    label: str
    rootfs: RootfsRequest
    # .whl files, or folders that hold them.
    wheels: Sequence[Path]
    gfx: Sequence[str] = ()


def name_file(built: Path) -> Path:
    """Returns the file that holds a built wheel's real name. Bazel must name outputs before that name is known."""
    return built.with_suffix(".name")


def real_name(wheel: Path) -> str:
    return wheel.name if wheel.suffix == ".whl" else name_file(wheel).read_text(encoding="utf-8")
