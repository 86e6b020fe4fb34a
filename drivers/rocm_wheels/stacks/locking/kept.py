"""Checks the parts that a new lock takes over from the old one, which may have been edited by hand.

therock_lock.bzl also checks that they fit together, when Bazel loads the lock.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from rocm_wheels.base.errors import UserError, did_you_mean
from rocm_wheels.base.records import from_plain
from rocm_wheels.stacks.locking.pins import REPOSITORIES


@dataclass(frozen=True)
class _SdkFile:
    file: str
    kind: str
    sha256: str
    unpacked_kib: int


@dataclass(frozen=True)
class _Sdk:
    kind: str
    version: str
    llvm: int
    family: str
    targets: Sequence[str]
    compiler: Sequence[_SdkFile]
    math: Sequence[_SdkFile]
    devices: Mapping[str, Sequence[_SdkFile]]


@dataclass(frozen=True)
class _Submodule:
    path: str
    repository: str
    commit: str


@dataclass(frozen=True)
class _Download:
    file: str
    kind: str
    path: str
    sha256: str


@dataclass(frozen=True)
class _Source:
    repository: str
    ref: str
    commit: str
    version: str
    submodules: Sequence[_Submodule]
    downloads: Mapping[str, _Download]
    obstacle: str = ""


def check_name(name: str, known: Collection[str], what: str) -> None:
    if name not in known:
        raise UserError(f"{name!r:.80} is not {what}. {did_you_mean(name, known)}")


def _check_digest(digest: str, length: int, what: str) -> None:
    if not re.fullmatch(f"[0-9a-f]{{{length}}}", digest):
        raise UserError(f"{what} is {digest!r:.80}, not {length} hexadecimal digits.")


def check_sdk(plain: object) -> None:
    sdk = from_plain(_Sdk, plain, "sdk")
    check_name(sdk.kind, ("wheels", "tarball"), "a kind of SDK")
    if not sdk.compiler or not sdk.targets:
        raise UserError("the SDK lacks its compiler or its targets.")
    for processor in sdk.devices:
        check_name(processor, sdk.targets, "one of the SDK's targets")
    for files in (sdk.compiler, sdk.math, *sdk.devices.values()):
        for file in files:
            check_name(file.kind, ("sdk-sdist", "sdk-wheel", "sdk-tarball"), "a kind of the SDK's files")
            _check_digest(file.sha256, 64, f"the sha256 of {file.file!r}")


def check_source(name: str, plain: object) -> None:
    check_name(name, REPOSITORIES, "a source")
    source = from_plain(_Source, plain, f"sources: {name}")
    _check_digest(source.commit, 40, f"the commit of {name}")
    for submodule in source.submodules:
        _check_digest(submodule.commit, 40, f"the commit of {name}'s submodule {submodule.path!r}")
    for role, file in source.downloads.items():
        for kind in (role, file.kind):
            check_name(kind, ("llvm", "json"), f"a download of {name}")
        _check_digest(file.sha256, 64, f"the sha256 of {file.file!r}")
