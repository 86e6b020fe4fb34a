"""The requests that rules/requests.bzl and rules/finish.bzl write for placeholders."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.requests import PrepareRequest


@dataclass(frozen=True)
class SubstituteRequest:
    # The request as it would be without placeholders, with all of its files.
    prepare: PrepareRequest
    # The request's `files` to replace with placeholders, by their path in the tree.
    files: Mapping[str, Path]
    # Patterns for the checkout's files to replace. A pattern that starts with ! makes exceptions.
    patterns: Sequence[str]


@dataclass(frozen=True)
class RestoreRequest:
    wheel: Path
    originals: Path
