"""What a recipe is given, and what it returns."""

import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, cast

from rocm_wheels.base.sdk import Sdk
from rocm_wheels.compiling.launcher.settings import HeaderRule


@dataclass(frozen=True)
class Wheel:
    version: str
    # Inside the root.
    file: str


@dataclass(frozen=True)
class Unpacked:
    archive_name: str
    # Inside the root.
    folder: str


@dataclass(frozen=True)
class Project:
    """What the user declared, with the toolchain and the GPU targets resolved."""

    sdk: Sdk
    gfx: Sequence[str]
    env: Mapping[str, str]
    config_settings: Mapping[str, str]
    # For a recipe to read: the prepared tree and the SDK's top folder, as seen from outside the root.
    source: Path
    sdk_folder: Path
    options: Mapping[str, str] = field(default_factory=dict)
    # What is installed, by normalised project name.
    wheels: Mapping[str, Wheel] = field(default_factory=dict)
    archives: Mapping[str, Unpacked] = field(default_factory=dict)
    # If so, the wheel cannot be imported until it is finished.
    has_placeholders: bool = False


@dataclass(frozen=True)
class Plan:
    """Commands to run at the top of the source tree, inside the root."""

    commands: Sequence[Sequence[str]]
    environment: Mapping[str, str] = field(default_factory=dict)
    # Text by path, relative to layout.WORK.
    files: Mapping[str, str] = field(default_factory=dict)
    # A file takes the first rule that fits it.
    header_rules: Sequence[HeaderRule] = ()
    # Members without which the built wheel is broken, though its build succeeded.
    required_members: Sequence[str] = ()
    # True if the result is the tree in layout.PREFIX, in place of a wheel.
    installs_prefix: bool = False
    # False where a build may rightly compile no HIP file, though it is given the GPU list.
    expects_hip: bool = True


class Recipe(Protocol):
    """A module of this package.

    One whose `prepare` is slow, and treats each file by itself, may also have PREPARE_NEEDS: patterns for the files
    that it needs in any case. The development mode then runs it on those and the edited ones alone.
    """

    # The disk that one build's tree and cached compiles take, with a margin.
    DISK_GIB: int

    def prepare(self, sdk: Sdk, source: Path) -> Plan:
        """Returns the work on the patched source that every GPU target list shares."""

    def build(self, project: Project) -> Plan:
        """Returns the work that leaves one wheel in layout.DIST, or an install prefix."""


def load_recipe(name: str) -> Recipe:
    # An action's inputs hold only its own recipe, so that editing one rebuilds no other project.
    return cast(Recipe, importlib.import_module(f"rocm_wheels.recipes.{name}"))
