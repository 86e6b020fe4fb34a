"""JAX's lock as it is stored. docs/reference/locks.md describes the format."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rocm_wheels.base.records import from_plain
from rocm_wheels.stacks.lock_file import FORMAT, check_lock, decode_lock, one_line_per_file


@dataclass(frozen=True)
class File:
    path: str
    sha256: str


@dataclass(frozen=True)
class Source:
    """JAX's pinned source. All fields are empty if the lock was made from a checkout alone."""

    repository: str = ""
    ref: str = ""
    commit: str = ""
    generation: str = ""
    version: str = ""
    # As the tree's .bazelversion has it.
    bazel_version: str = ""
    # As in JaxTree. An older lock lacks it, and the build then reads it from the tree before it compiles.
    plugin_numbers: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Bazel:
    # The version that the tree or the user asked for, and the nearest version that conda-forge had.
    wanted: str = ""
    version: str = ""
    packages: Sequence[File] = ()


@dataclass(frozen=True)
class JaxLock:
    format: int = FORMAT
    source: Source = field(default_factory=Source)
    pythons: Sequence[str] = ()
    bazel: Bazel = Bazel()
    downloads: Sequence[File] = ()
    packages: Sequence[File] = ()
    stock: Sequence[File] = ()

    def text(self) -> str:
        return one_line_per_file(json.loads(json.dumps(dataclasses.asdict(self))))


def read_lock(path: Path) -> JaxLock:
    way_out = "Restore it from version control, or pass --ref to start afresh."
    plain = decode_lock(path, way_out)
    check_lock(plain, path, way_out, "jax")
    return from_plain(JaxLock, plain, str(path))
