"""The requests that rules/requests.bzl and rules/finish.bzl write for placeholders."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.requests import PrepareRequest


@dataclass(frozen=True)
class HoldRequest:
    # With all of its files.
    prepare: PrepareRequest
    # Those of its `files` to hold back, by their path in the tree.
    files: Mapping[str, Path]
    # Those of its checkout to hold back. A pattern that starts with ! makes exceptions.
    patterns: Sequence[str]


@dataclass(frozen=True)
class FillRequest:
    wheel: Path
    held: Path
