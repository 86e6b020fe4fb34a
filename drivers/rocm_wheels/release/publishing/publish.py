"""Publishes audited wheels and prunes old ones, or says what that would do."""

import datetime
import shlex
import urllib.parse
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from rocm_wheels.release.publishing.catalog import Catalog, Entry, State
from rocm_wheels.release.publishing.changes import adding, deleting, retiring
from rocm_wheels.release.publishing.intake import Incoming
from rocm_wheels.release.publishing.labels import misordered
from rocm_wheels.release.publishing.sets import newest_sets
from rocm_wheels.release.publishing.site import Change, Site, timestamp
from rocm_wheels.wheel.audit.findings import counted, size_text

_VERBS = {State.LISTED: "add", State.RETIRED: "unlist", State.DELETED: "delete"}


@dataclass(frozen=True)
class Publication:
    wheels: Sequence[Incoming]
    # The projects that other indexes serve.
    external: Collection[str]
    # For each channel to prune, the date of the oldest builds that stay.
    prune_before: Mapping[str, datetime.date]
    grace_minutes: int
    is_dry_run: bool


def publish(site: Site, job: Publication, say: Callable[[str], None], warn: Callable[[str], None]) -> None:
    """Tries all the changes on a copy of the catalog first, so that a foreseeable error precedes any upload."""
    given = {wheel.entry.id: wheel.entry for wheel in job.wheels}
    changes: list[Change] = [lambda catalog: adding(catalog, list(given.values()), job.external)]
    if job.prune_before:
        changes += [
            lambda catalog: retiring(catalog, job.prune_before, spared=given),
            lambda catalog: deleting(catalog, until=timestamp(job.grace_minutes)),
        ]
    before, after = site.catalog, site.catalog.finished(timestamp())
    for change in changes:
        after = change(after).finished(timestamp())
    moved = list(_moved(before, after))
    # With no wheels to add and nothing to prune, check and repair every page.
    wanted = given.values() if given or job.prune_before else before.entries
    site.check_pages(folders := {entry.folder for entry in (*wanted, *moved)})
    uploads = [wheel for wheel in {wheel.entry.key: wheel for wheel in job.wheels}.values() if site.lacks(wheel)]

    for entry in moved:
        say(f"{'would ' * job.is_dry_run}{_VERBS[State(entry.state)]} {entry.id}")
    if not job.is_dry_run:
        site.store.prepare()
        if site.store.has_folder_keys:
            site.check_pages(folders)
        for wheel in uploads:
            say(f"uploading {wheel.entry.name} ({size_text(wheel.entry.size)})")
            site.upload(wheel)
        site.apply(changes)
        site.write_pages({entry.folder for entry in wanted} - {entry.folder for entry in moved})
        after = site.catalog

    present = after.having(State.LISTED)
    ours = [entry for entry in present if entry.id in given]
    for warning in misordered(ours, present, site.store.url):
        warn(warning)
    say(_summary(site, job, moved, sum(wheel.entry.size for wheel in uploads)))
    if job.prune_before and (retired := after.having(State.RETIRED)):
        say(f"{counted(len(retired), 'unlisted wheel')} will be deleted by a pruning that is past their --grace.")
    for command in [] if job.is_dry_run else dict.fromkeys(_commands(site, present, ours)):
        say(f"  {command}")


def _moved(before: Catalog, after: Catalog) -> Iterator[Entry]:
    states = {entry.id: entry.state for entry in before.entries}
    return (entry for entry in after.entries if entry.state != states.get(entry.id))


def _summary(site: Site, job: Publication, moved: Sequence[Entry], uploaded: int) -> str:
    added = {entry.id for entry in moved if entry.state == State.LISTED}
    parts = [f"{counted(len(added), 'wheel')} added ({size_text(uploaded)} uploaded)"]
    if there := sum(wheel.entry.id not in added for wheel in job.wheels):
        parts.append(f"{there:,} there already")
    if job.prune_before:
        parts.append(f"{len(moved) - len(added):,} pruned")
    if job.is_dry_run:
        return f"Dry run: nothing was written. {site.store.name} would have {', '.join(parts)}."
    return f"{site.store.name}: {', '.join(parts)}. Its landing page is {site.store.url}/index.html"


def _commands(site: Site, present: Sequence[Entry], ours: Sequence[Entry]) -> Iterator[str]:
    for it in newest_sets(present, site.store.url, ours):
        url = f"{site.store.url}/{urllib.parse.quote(it.index)}/"
        source = ["--extra-index-url", url] if site.store.serves_folders else ["--find-links", f"{url}links.html"]
        yield shlex.join(["pip", "install", *source, *it.pins])
