"""Looks packages up where the user's pip would, since that is where Bazel downloads them."""

import functools
import importlib.util
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging import tags
from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from rocm_wheels.base.errors import UserError, did_you_mean
from rocm_wheels.base.known_packages import known_packages
from rocm_wheels.base.web import Client
from rocm_wheels.cli.declaring.answers import Answer
from rocm_wheels.stacks.locking.index import Link, Pages, as_url, local_path
from rocm_wheels.stacks.locking.pip_indexes import PipPlaces, pip_places, project_links

CHECK_THE_NETWORK = "Check the network and `pip config list`."

# These have no sdist, and are built from a locked source.
_OF_WHEELS_PACKAGE = ("jax", "jaxlib", "torch", "torchaudio", "torchvision", "triton")


class UnreachableError(UserError):
    """A server could not be asked. An answer from an earlier run may serve."""

    def fall_back_on(self, last: Answer | None) -> Answer:
        if last is None:
            raise self
        print(f"note: {self}\nUsing what the last run found.", file=sys.stderr)
        return last


@dataclass(frozen=True)
class Release:
    version: Version
    link: Link


@functools.cache
def places() -> PipPlaces:
    pip = importlib.util.find_spec("pip")
    assert pip and pip.origin, "pip is a dependency of this package"
    found = pip_places(str(Path(pip.origin).parents[1]))
    return PipPlaces(_existing(found.indexes), _existing(found.find_links))


def _existing(places: Iterable[str]) -> list[str]:
    """pip passes over a folder that is not there, but uv would stop."""
    urls = (as_url(place, "pip's index") for place in places)
    return [url for url in urls if not (path := local_path(url)) or path.exists()]


def way_out_of(reason: str, otherwise: str) -> str:
    if "certificate" not in reason.lower():
        return otherwise
    return "Add the server's certificate authority to the system's store, and set SSL_CERT_FILE to that store's file."


def releases(client: Client, name: str, urls: Sequence[str], way_out: str) -> Iterator[Release]:
    """Yields the package's wheels and sdists."""
    pages = Pages(client)
    try:
        links = [link for url in urls for link in project_links(pages, url, canonicalize_name(name))]
    except UserError as error:
        raise UnreachableError(f"cannot look up {name}: {error}. {way_out_of(str(error), way_out)}") from error
    for link in links:
        try:
            version = (parse_wheel_filename if link.name.endswith(".whl") else parse_sdist_filename)(link.name)[1]
        except ValueError:
            continue
        yield Release(version, link)


def matching(requirement: Requirement, found: Iterable[Release]) -> list[Release]:
    """Returns those that pip would consider, the newest first."""
    allowed = [it for it in found if is_pinned(requirement) or not it.link.yanked]
    versions = set(requirement.specifier.filter({it.version for it in allowed}))
    return sorted((it for it in allowed if it.version in versions), key=lambda it: it.version, reverse=True)


def is_pinned(requirement: Requirement) -> bool:
    return any(it.operator in ("==", "===") and not it.version.endswith("*") for it in requirement.specifier)


def installs_on(file_name: str, python: str) -> bool:
    """Tells whether the file is a wheel for this Python on any x86-64 Linux with glibc."""
    try:
        offered = parse_wheel_filename(file_name)[3]
    except InvalidWheelFilename:
        return False
    version = tuple(map(int, python.removesuffix("t").split(".")))
    platforms = [it.platform for it in offered if re.fullmatch("(many)?linux.*x86_64", it.platform)] or ["none"]
    supported = {
        *tags.cpython_tags(version, [f"cp{python.replace('.', '')}"], platforms),
        *tags.compatible_tags(version, platforms=platforms),
    }
    return bool(offered & supported)


def find_sdist(client: Client, requirement: Requirement) -> Release:
    name = canonicalize_name(requirement.name)
    if name in _OF_WHEELS_PACKAGE:
        guide = "jax" if name.startswith("jax") else "pytorch"
        raise UserError(f"{name} is built by a target of //wheels, and not by name. See docs/guides/{guide}.md.")
    urls = places().all
    found = list(releases(client, name, urls, CHECK_THE_NETWORK))
    if not found:
        hint = did_you_mean(name, known_packages())
        hint = hint if hint.endswith("?") else "Check its name and `pip config list`."
        hint = f"To build the folder, write ./{requirement.name}." if Path(requirement.name).is_dir() else hint
        raise UserError(f"pip's indexes have no package {name!r}. {hint}")
    if not (wanted := matching(requirement, found)):
        newest = ", ".join(map(str, sorted({it.version for it in found})[-5:]))
        raise UserError(f"no release of {name} matches {requirement}. The newest are {newest}.")
    sdists = [it for it in wanted if not it.link.name.endswith(".whl")]
    if not sdists or sdists[0].version != wanted[0].version:
        older = f", or name the older {name}=={sdists[0].version}, which has one" if sdists else ""
        raise UserError(
            f"{name} {wanted[0].version} has only wheels, and no source distribution (sdist) to build. "
            f"Give its repository as git+URL@TAG{older}."
        )
    return sdists[0]
