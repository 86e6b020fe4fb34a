"""Finds packages where the user's pip would look for them."""

import functools
import json
import sys
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.processes import run
from rocm_wheels.base.web import shown
from rocm_wheels.stacks import find_wheels
from rocm_wheels.stacks.locking.index import Link, Pages, below, project_of


@dataclass(frozen=True)
class PipPlaces:
    indexes: list[str]
    # Pages and folders of links.
    find_links: list[str]

    @property
    def all(self) -> list[str]:
        return [*self.indexes, *self.find_links]


def isolated_python() -> list[str]:
    """Returns the command for the Python that this runs on, without any of its packages."""
    starter = Path(sys.prefix).resolve().parent / "start_program"
    return [*([str(starter), "python3"] if starter.is_file() else [sys.executable]), "-I", "-S", "-B"]


@functools.cache
def pip_places(pip: str) -> PipPlaces:
    """`pip` is the folder that holds that package."""
    result = run([*isolated_python(), find_wheels.__file__, pip])
    if result.status:
        reason = shown(result.last_error or result.output.strip().rpartition("\n")[2])
        raise UserError(f"cannot read pip's settings: {reason}. Check `pip config list`.")
    return PipPlaces(**json.loads(result.output))


def project_links(pages: Pages, place: str, project: str) -> list[Link]:
    """An index has a page for each project. The list of all its projects is too large to ask for."""
    is_index = place.rstrip("/").endswith("simple")
    links = pages.links(below(place, f"{project}/")) or ([] if is_index else pages.links(place))
    return [link for link in links if project_of(link.name) == project]
