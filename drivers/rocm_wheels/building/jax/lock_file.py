"""JAX's lock as it is stored. docs/reference/locks.md describes the format, and jax_lock.bzl reads it too."""

import dataclasses
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.records import from_plain, read_user_text
from rocm_wheels.stacks.jax_trees import CURRENT, IN_TREE, ROCM_JAX
from rocm_wheels.stacks.locking.text import one_line_per_file

FORMAT = 1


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


@dataclass(frozen=True)
class Bazel:
    # The version that the tree or the user asked for, and the nearest version that conda-forge had.
    wanted: str = ""
    version: str = ""
    packages: Sequence[File] = ()


@dataclass(frozen=True)
class JaxLock:
    format: int = FORMAT
    source: Source = Source()
    pythons: Sequence[str] = ()
    bazel: Bazel = Bazel()
    downloads: Sequence[File] = ()
    packages: Sequence[File] = ()
    stock: Sequence[File] = ()

    def text(self) -> str:
        return one_line_per_file(json.loads(json.dumps(dataclasses.asdict(self))))


def read_lock(path: Path) -> JaxLock:
    way_out = "Restore it from version control, or pass --ref to start afresh."
    try:
        plain = json.loads(read_user_text(path))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}). {way_out}") from error
    if (found := plain.get("format") if isinstance(plain, dict) else None) != FORMAT:
        raise UserError(f"{path} has the format {found!r:.20}, and this rules_rocm writes format {FORMAT}. {way_out}")
    try:
        lock = from_plain(JaxLock, plain, str(path))
    except UserError as error:
        raise UserError(f"{error} {way_out}") from error
    if lock.source.commit and lock.source.generation not in (known := (CURRENT, IN_TREE, ROCM_JAX)):
        raise UserError(
            f"{path}: the generation is {lock.source.generation!r}, not one of {', '.join(known)}. {way_out}"
        )
    for file in (*lock.bazel.packages, *lock.downloads, *lock.packages, *lock.stock):
        if not re.fullmatch("[0-9a-f]{64}", file.sha256):
            raise UserError(f"{path}: the sha256 of {file.path!r} is not 64 hexadecimal digits. {way_out}")
    return lock
