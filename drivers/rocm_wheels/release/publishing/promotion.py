"""Takes a set from another site, and moves a set to a later channel."""

import datetime
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import Tag

from rocm_wheels.base.errors import UserError, did_you_mean
from rocm_wheels.base.files import sha256_of
from rocm_wheels.release.finishing.restamp import promote
from rocm_wheels.release.publishing.catalog import CATALOG, Entry, State, split_pin
from rocm_wheels.release.publishing.intake import Incoming, Intake
from rocm_wheels.release.publishing.pins import Shelf, exact_pin
from rocm_wheels.release.publishing.site import Site
from rocm_wheels.wheel.audit.findings import listed
from rocm_wheels.wheel.audit.tags import go_together


def fetch_set(source: Site, pins: Sequence[str], folder: Path) -> dict[Path, str]:
    """Downloads the pinned wheels and those that they pin, for every Python and system. Returns their indexes."""
    if not source.exists:
        raise UserError(f"--from: {source.store.name} has no {CATALOG}. Name what `publish --to` was given.")
    present = source.catalog.having(State.LISTED)
    chosen = Shelf(present).closure([entry for pin in pins for entry in _pinned(present, pin, source.store.name)])
    paths = {}
    for entry in chosen.values():
        paths[path := folder / entry.index / entry.name] = entry.index
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            source.store.download(entry.key, file)
        if sha256_of(path) != entry.sha256:
            raise UserError(f"{source.store.name}/{entry.key} has been damaged. Delete it, and publish it again.")
    return paths


def _pinned(entries: Sequence[Entry], text: str, site: str) -> list[Entry]:
    try:
        pin = exact_pin(Requirement(text))
    except InvalidRequirement:
        pin = None
    if not pin:
        raise UserError(f"with --from, wheels are named by pins, and {text!r} is none. Write NAME==VERSION.")
    project, version = split_pin(pin)
    if not (of_project := [entry for entry in entries if entry.project == project]):
        raise UserError(f"{site} has no {project}. {did_you_mean(project, {entry.project for entry in entries})}")
    if not (found := [entry for entry in of_project if entry.version == version]):
        versions = sorted({entry.version for entry in of_project}, reverse=True)
        raise UserError(f"{site} has no {pin}. Give one of: {listed(map(str, versions))}.")
    return found


def promoted_wheels(
    wheels: Sequence[Incoming], intake: Intake, folder: Path, channel: str, date: datetime.date | None
) -> list[Incoming]:
    """Restamps the wheels for `channel`, and audits the results again, since they are what gets published."""
    indexes: dict[Path, str] = {}
    for number, (index, paths) in enumerate(dict.fromkeys(_by_system(wheels))):
        indexes |= dict.fromkeys(promote(paths, folder / str(number) / index, channel, date), index)
    return intake.take(indexes)


def _by_system(wheels: Sequence[Incoming]) -> Iterator[tuple[str, tuple[Path, ...]]]:
    """Yields each index with its wheels, by system where a project has several versions, as Triton may."""
    for index in sorted({wheel.entry.index for wheel in wheels}):
        members = [wheel for wheel in wheels if wheel.entry.index == index]
        versions = {(wheel.entry.project, wheel.entry.version) for wheel in members}
        is_mixed = len(versions) > len(dict(versions))
        platforms = {tag.platform for wheel in members for tag in wheel.entry.tags if is_mixed}
        for platform in sorted(platforms - {"any"}) or ["any"]:
            any_python = frozenset([Tag("py3", "none", platform)])
            yield index, tuple(wheel.path for wheel in members if go_together(any_python, wheel.entry.tags))
