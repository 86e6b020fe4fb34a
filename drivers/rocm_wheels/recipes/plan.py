"""The interface of a recipe: it is given a `Project`, and returns a `Plan`."""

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
    # The path inside the sandbox.
    file: str


@dataclass(frozen=True)
class Unpacked:
    archive_name: str
    # The path inside the sandbox.
    folder: str


@dataclass(frozen=True)
class Project:
    """What the user declared, with the toolchain and the GPU targets resolved."""

    sdk: Sdk
    gfx: Sequence[str]
    env: Mapping[str, str]
    config_settings: Mapping[str, str]
    # The prepared source tree and the SDK's top folder, as seen from outside the sandbox, for the recipe to read.
    source: Path
    sdk_folder: Path
    options: Mapping[str, str] = field(default_factory=dict)
    # What is installed, by normalised project name.
    wheels: Mapping[str, Wheel] = field(default_factory=dict)
    archives: Mapping[str, Unpacked] = field(default_factory=dict)
    # Whether some Python files are placeholders. The wheel then cannot be imported until it is finished.
    has_placeholders: bool = False


@dataclass(frozen=True)
class Plan:
    """Commands to run in the sandbox, at the top of the source tree."""

    commands: Sequence[Sequence[str]]
    environment: Mapping[str, str] = field(default_factory=dict)
    # Files to write before the commands run: their text, by path relative to layout.WORK.
    files: Mapping[str, str] = field(default_factory=dict)
    # Which headers to precompile. Each source file uses the first rule that matches it.
    header_rules: Sequence[HeaderRule] = ()
    # Files that the wheel must contain. The step fails without them, even if the commands succeeded.
    required_members: Sequence[str] = ()
    # True if the result is the tree in layout.PREFIX, in place of a wheel.
    installs_prefix: bool = False
    # False if the build may compile no HIP file even with a GPU list, so that this causes no warning.
    expects_hip: bool = True


class Recipe(Protocol):
    """A recipe is a module of this package with these members.

    If its `prepare` is slow and treats each file independently, it may also define PREPARE_NEEDS: patterns for the
    files that `prepare` always needs. The development mode then runs `prepare` on only those and the edited files.
    """

    # The disk that one build's tree and cached compiles take, with a margin.
    DISK_GIB: int

    def prepare(self, sdk: Sdk, source: Path) -> Plan:
        """Returns the commands that prepare the patched source. Their result is shared by all GPU lists."""

    def build(self, project: Project) -> Plan:
        """Returns the work that leaves one wheel in layout.DIST, or an install prefix."""


def load_recipe(name: str) -> Recipe:
    # An action's inputs hold only its own recipe, so that editing one rebuilds no other project.
    return cast(Recipe, importlib.import_module(f"rocm_wheels.recipes.{name}"))
