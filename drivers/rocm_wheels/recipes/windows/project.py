"""What a recipe for Windows is given. It returns a plan as on Linux, whose files are relative to `places.work`."""

import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, cast

from rocm_wheels.recipes import plan
from rocm_wheels.sandbox.windows.places import Places


@dataclass(frozen=True, kw_only=True)
class Project(plan.Project):
    """Windows has no sandbox, so `sdk` and `archives` hold the machine's own paths, with forward slashes for CMake."""

    places: Places
    python: str
    site_packages: Path
    # The libraries of Visual Studio that may be shipped.
    redistributables: Path
    # An installed libuv, without which torch has no distributed package.
    libuv: Path | None = None


class Recipe(Protocol):
    """A recipe for Windows is a module of this package with these members."""

    DISK_GIB: int

    def build(self, project: Project) -> plan.Plan:
        """Returns the work that leaves one wheel in `places.dist`, or an install prefix."""


def load_recipe(name: str) -> Recipe:
    return cast(Recipe, importlib.import_module(f"rocm_wheels.recipes.windows.{name}"))
