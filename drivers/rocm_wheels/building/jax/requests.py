"""The requests that rules/jax.bzl writes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rocm_wheels.base.requests import BuildFlags, RootfsRequest


@dataclass(frozen=True)
class Trees:
    # The tree whose build/build.py runs: a checkout's manifest, or a locked source's archives.
    top: Sequence[Path]
    commit: str = ""
    # The manifests of the other checkouts: `xla`, `jax_clang`, and under rocm-jax `jax`.
    checkouts: Mapping[str, Path] = field(default_factory=dict)


@dataclass(frozen=True)
class Pinned:
    """The lock's files. Each is named after its SHA-256."""

    bazel: Sequence[Path] = ()
    # By URL, without the scheme.
    downloads: Mapping[str, Path] = field(default_factory=dict)
    # Python packages, by file name.
    packages: Mapping[str, Path] = field(default_factory=dict)


@dataclass(frozen=True)
class JaxRequest(BuildFlags):
    label: str
    rootfs: RootfsRequest
    trees: Trees
    # `jax` alone, or any of `jaxlib`, `plugin` and `pjrt`.
    wheels: Sequence[str]
    python: str
    gfx: Sequence[str] = ()
    # The stack's name, for the commands in messages.
    stack: str = ""
    # Wheels that are not built, and whose outputs stay empty. Bazel declares a step's outputs before it knows that
    # jaxlib will be a stock (prebuilt) wheel.
    unbuilt: Sequence[str] = ()
    pinned: Pinned = Pinned()
    develop: bool = False


@dataclass(frozen=True)
class LockRequest:
    label: str
    rootfs: RootfsRequest
    # The manifests of the checkouts that were named, `jax` among them.
    checkouts: Mapping[str, Path]
    pythons: Sequence[str]
    gfx: Sequence[str]
    stack: str
    # The folder that holds pip.
    pip: Path
    # A file in the folder that holds py-rattler.
    rattler: Path
