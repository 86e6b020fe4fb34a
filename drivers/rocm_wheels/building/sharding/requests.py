"""The requests that rules/shards.bzl writes, and what configure tells a shard."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.requests import BuildRequest, RootfsRequest

HOST = "host"
# Members that the configure step adds to its archives, beside the source tree. The 1 is the format's version.
SETTINGS_MEMBER = "shard-1/settings.json"
PASSES_MEMBER = "shard-1/passes.json"


@dataclass(frozen=True)
class ConfigureRequest:
    build: BuildRequest
    # The archives to write, one for each shard, under HOST and under each GPU target.
    shards: Mapping[str, Sequence[Path]]
    # The record of an earlier build's compiles, by which the passes are dealt.
    costs: Path | None = None


@dataclass(frozen=True)
class ShardRequest:
    """The request leaves out the GPU list, so that a shard's cached result can be reused for any list."""

    label: str
    rootfs: RootfsRequest
    common: Path
    # An empty file if the shard has no pass.
    own: Path


@dataclass(frozen=True)
class RecordRequest:
    results: Sequence[Path]
