"""Plans changes to a catalog that has no pending steps. Each plan is that catalog with the steps to take."""

import contextlib
import dataclasses
import datetime
import graphlib
import re
from collections.abc import Collection, Mapping, Sequence

from rocm_wheels.base.errors import UserError
from rocm_wheels.release.publishing.catalog import Catalog, Entry, State, Step, newest_of, split_pin
from rocm_wheels.release.publishing.pins import Shelf
from rocm_wheels.wheel.audit.findings import listed
from rocm_wheels.wheel.audit.tags import without_alias
from rocm_wheels.wheel.channels import CHANNELS, channel_of, date_of

# The SDK's projects. AMD's index serves them, so a pin on one need not be met here, even with a local version.
_SDK = re.compile(r"rocm(-sdk-.+)?")


def adding(catalog: Catalog, given: Sequence[Entry], external: Collection[str] = ()) -> Catalog:
    """Plans to list the `given` entries. Their pins must be met in their index, except on `external` projects."""
    _refuse_taken_names(catalog, given)
    present = catalog.having(State.LISTED)
    ids = {entry.id for entry in present}
    new = [entry for entry in given if entry.id not in ids]
    if not new:
        return catalog
    shelf, folders = Shelf([*present, *new]), {entry.folder for entry in (*catalog.entries, *new)}
    new = [_with_sibling_pins(entry, shelf, folders, external) for entry in new]
    if unmet := [f"{it.id} pins {pin}" for it in new for pin in it.pins if not shelf.meeting(it, pin)]:
        raise UserError(
            f"{listed(unmet)}, and that index would have no such wheel for its Python and system. "
            "Publish them together, or name a project that another index serves with --external."
        )
    entries = {entry.id: entry for entry in (*catalog.entries, *new)}
    steps = _in_waves(_pins_among(new), State.LISTED)
    return dataclasses.replace(catalog, entries=list(entries.values()), steps=steps)


def _refuse_taken_names(catalog: Catalog, given: Sequence[Entry]) -> None:
    known = {identity: entry for entry in catalog.entries for identity in _identities(entry)}
    published = {(entry.id, entry.sha256) for entry in catalog.entries}
    deleted = {entry.key for entry in catalog.having(State.DELETED)}
    spellings = {entry.index.lower(): entry.index for entry in catalog.entries}
    for entry in given:
        namesakes = [known.setdefault(identity, entry) for identity in _identities(entry)]
        old = next((it for it in namesakes if it.sha256 != entry.sha256), None)
        if old and (entry.id, entry.sha256) not in published:
            raise UserError(
                f"{old.id} is taken by other bytes (SHA-256 {old.sha256[:16]}, and this is {entry.sha256[:16]}), "
                "and a published name never changes. Give the new build another suffix, date or build number. "
                "Builds for other GPUs may instead go into indexes of their own, with --per-family."
            )
        if entry.key in deleted:
            raise UserError(f"{entry.name} was pruned and deleted, which is final. Give it another version.")
        if (spelling := spellings.setdefault(entry.index.lower(), entry.index)) != entry.index:
            raise UserError(f"the family {entry.index} is spelt {spelling} in this site. Rename its folder.")


def _identities(entry: Entry) -> list[object]:
    """An installer cannot choose between two wheels that share one of these, however their names are spelt."""
    tags = {(tag.interpreter, tag.abi, without_alias(tag.platform)) for tag in entry.tags}
    return [(entry.folder, entry.version, entry.build, tag) for tag in tags]


def _with_sibling_pins(entry: Entry, shelf: Shelf, folders: Collection[str], external: Collection[str]) -> Entry:
    def is_sibling(pin: str) -> bool:
        project, version = split_pin(pin)
        if shelf.meeting(entry, pin):
            return True
        if project in external or _SDK.fullmatch(project):
            return False
        # PyPI has no local versions, and a date is one of our stamps, so such a pin must be met by this index.
        return bool(f"{entry.index}/{project}" in folders or version.local or date_of(version))

    extra_pins = [pin for pin in entry.extra_pins if is_sibling(pin)]
    return dataclasses.replace(entry, pins=list(filter(is_sibling, entry.pins)), extra_pins=extra_pins)


def refuse_earlier_channels(given: Sequence[Entry], external: Collection[str]) -> None:
    """Refuses a promoted wheel that still pins a dev or nightly build, which pruning would later remove."""
    for entry in given:
        for project, version in map(split_pin, entry.pins):
            is_earlier = CHANNELS.index(channel_of(version)) < CHANNELS.index(channel_of(entry.version))
            if is_earlier and date_of(version) and project not in external and not _SDK.fullmatch(project):
                raise UserError(f"{entry.name} would still pin {project}=={version}. Promote that wheel with it.")


def retiring(catalog: Catalog, before: Mapping[str, datetime.date], spared: Collection[str]) -> Catalog:
    """Plans to unlist each channel's builds from before its date, except the newest and those still pinned."""
    if not before:
        return catalog
    present = catalog.having(State.LISTED)
    spared = {*spared, *(entry.id for entry in (*newest_of(present), *_latest_of_each_line(present)))}

    def is_old(entry: Entry) -> bool:
        day, built = before.get(channel_of(entry.version)), date_of(entry.version)
        return bool(day and built and built < day)

    kept = Shelf(present).closure([entry for entry in present if entry.id in spared or not is_old(entry)])
    if not (old := [entry for entry in present if entry.id not in kept]):
        return catalog
    dependants: dict[str, set[str]] = {entry.id: set() for entry in old}
    for dependant, pinned in _pins_among(old).items():
        for other in pinned:
            dependants[other].add(dependant)
    steps = [*_in_waves(dependants, State.HIDDEN), Step(State.RETIRED, sorted(dependants))]
    return dataclasses.replace(catalog, steps=steps)


def _latest_of_each_line(entries: Sequence[Entry]) -> list[Entry]:
    """Returns the latest build of each release line, since 1.9 may still get nightlies after 1.10 has begun."""
    by_date = sorted(entries, key=lambda it: (date_of(it.version) or datetime.date.min, it.age))
    return list({(it.kind, it.version.epoch, it.version.major, it.version.minor): it for it in by_date}.values())


def deleting(catalog: Catalog, until: str) -> Catalog:
    """Plans to delete the files that every index had unlisted by the time `until`."""
    retired = catalog.having(State.RETIRED)
    needed = {entry.key for entry in (*catalog.having(State.LISTED), *(it for it in retired if it.retired > until))}
    ids = [entry.id for entry in retired if entry.key not in needed]
    return dataclasses.replace(catalog, steps=[Step(State.DELETED, ids)] if ids else [])


def _pins_among(entries: Sequence[Entry]) -> dict[str, set[str]]:
    shelf = Shelf(entries)
    return {entry.id: {other.id for other in shelf.pinned_by(entry)} - {entry.id} for entry in entries}


def _in_waves(waits_for: Mapping[str, set[str]], state: State) -> list[Step]:
    """Orders the steps so that each entry follows those that it waits for. A cycle goes through YANKED instead."""
    sorter = graphlib.TopologicalSorter(waits_for)
    # Even after a CycleError, the sorter yields every entry that does not depend on the cycle.
    with contextlib.suppress(graphlib.CycleError):
        sorter.prepare()
    steps = []
    while wave := sorter.get_ready():
        steps.append(Step(state, sorted(wave)))
        sorter.done(*wave)
    if circle := sorted(waits_for.keys() - {it for step in steps for it in step.ids}):
        steps += [Step(State.YANKED, circle), Step(state, circle)]
    return steps
