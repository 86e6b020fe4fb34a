"""The requests of the steps that follow a build. No build depends on this module."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.build_record import Feature
from rocm_wheels.base.requests import RootfsRequest


@dataclass(frozen=True)
class Stamp:
    # The local version, without its plus sign.
    local: str = ""
    build_number: int = 1
    channel: str = "release"
    # YYYYMMDD and a commit's first digits, where the channel uses them.
    date: str = ""
    commit: str = ""


@dataclass(frozen=True)
class SourceInfo:
    name: str
    description: str
    version: str = ""
    commit: str = ""
    # Whether a checkout differs from its commit.
    dirty: bool = False


@dataclass(frozen=True)
class Source(SourceInfo):
    # For a checkout, the file that lists its files' hashes.
    manifest: Path | None = None


@dataclass(frozen=True)
class RepairRequest:
    """The fields of FinishRequest that the repair needs when it runs as a step of its own."""

    label: str
    wheel: Path
    rootfs: RootfsRequest
    external_libraries: Sequence[str]
    dependencies: Sequence[Path]
    compress: bool
    manylinux: int | None = None


@dataclass(frozen=True)
class FinishRequest:
    label: str
    wheel: Path
    rootfs: RootfsRequest
    stack: str
    gfx: Sequence[str]
    # None stands for every library with GPU code, of which there must be one.
    gpu_libraries: Sequence[str] | None
    # The Python version, such as 3.13, for evaluating the requirements' markers.
    python: str
    # Members in which upstream builds some kernels for some targets only.
    partial_gpu_libraries: Sequence[str] = ()
    # The GPU processors whose AOTriton images the wheel must hold.
    image_processors: Sequence[str] = ()
    # Patterns for the sonames that are left to the user's system.
    external_libraries: Sequence[str] = ()
    # The N of the newest manylinux_2_N that the wheel may need. None sets no limit.
    manylinux: int | None = None
    # Requirements to add to the wheel's own.
    requires: Sequence[str] = ()
    # Without one, the wheel keeps the version that it was built with.
    stamp: Stamp | None = None
    # The summaries of the stamped wheels that this one was built against. A stamped wheel pins them.
    siblings: Sequence[Path] = ()
    # The summaries or .whl files of all the wheels that this one was built against, directly or not.
    dependencies: Sequence[Path] = ()
    sources: Sequence[Source] = ()
    # The PrepareRequest of the first source, and any patches that it does not name.
    prepared: Path | None = None
    patches: Sequence[Path] = ()
    # The BuildRecord that the build step wrote, and the features that the Bazel rules turned on or off.
    build_record: Path | None = None
    features: Sequence[Feature] = ()
    # Lines for the report alone. They may name this machine's folders.
    notes: Sequence[str] = ()
    compress: bool = True
    develop: bool = False
    # If set, the output is not named .whl, so that nothing can install or publish it before that check.
    awaits_import_check: bool = False
    # For a wheel with placeholders: the output of its repair step, and the zip file of the real Python files.
    repaired: Path | None = None
    originals: Path | None = None


@dataclass(frozen=True)
class WheelSet:
    folders: Sequence[Path]
    python: str


@dataclass(frozen=True)
class GatherRequest:
    label: str
    sets: Sequence[WheelSet]


@dataclass(frozen=True)
class ImportRequest:
    label: str
    rootfs: RootfsRequest
    # Such as 3.13.
    python: str
    # Here and in `offered`: .whl files, or folders that hold them.
    wheels: Sequence[Path]
    # Further wheels, which are installed only if `wheels` require them, directly or not.
    offered: Sequence[Path] = ()
    # The modules to import. None stands for the wheels' own packages.
    modules: Sequence[str] | None = None
    # A Python script to run after the imports.
    script: Path | None = None
    # Patterns for the libraries whose symbols come from a program that the check does not have.
    foreign_plugins: Sequence[str] = ()
    # A folder for copies of `wheels`, which are made only if they pass.
    passed: Path | None = None
    # For a wheel that awaited this check: the AuditRequest that finishing it left, and where to write that report.
    audit: Path | None = None
    audit_report: Path | None = None
