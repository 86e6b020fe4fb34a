"""Which wheels of an index meet each other's exact requirements."""

import functools
import urllib.parse
from collections.abc import Iterable, Sequence

from packaging.requirements import Requirement
from packaging.specifiers import Specifier
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from rocm_wheels.release.publishing.catalog import Entry, public_part, split_pin
from rocm_wheels.wheel.audit.tags import go_together


def exact_pin(requirement: Requirement) -> str | None:
    """Returns NAME==VERSION, if the requirement is such."""
    for specifier in sorted(requirement.specifier, key=str):
        if specifier.operator in ("==", "==="):
            try:
                return f"{canonicalize_name(requirement.name)}=={Version(specifier.version)}"
            except InvalidVersion:
                continue
    return None


def requirement_of(entry: Entry, site_url: str) -> str:
    """Returns a requirement that installs this wheel, and never a project of the same name from PyPI.

    PyPI refuses local versions, so an exact pin on one is safe. For any other version, only the file's URL is.
    """
    if entry.version.local:
        return f"{entry.project}=={entry.version}"
    return f"{entry.project} @ {site_url}/{urllib.parse.quote(entry.key)}#sha256={entry.sha256}"


@functools.cache
def _meets(version: Version, pinned: Version) -> bool:
    return Specifier(f"=={pinned}").contains(version, prereleases=True)


class Shelf:
    """Looks entries up by index, project and public version, which is the version without its +label."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._entries: dict[tuple[str, str, Version], list[Entry]] = {}
        for entry in entries:
            self._entries.setdefault((entry.index, entry.project, public_part(entry.version)), []).append(entry)

    def with_any_label(self, entry: Entry, project: str, version: Version) -> list[Entry]:
        """Returns the builds of that version, with any label, that can be installed alongside `entry`."""
        found = self._entries.get((entry.index, project, public_part(version)), [])
        return [other for other in found if go_together(entry.tags, other.tags)]

    def meeting(self, entry: Entry, pin: str) -> list[Entry]:
        project, version = split_pin(pin)
        return [other for other in self.with_any_label(entry, project, version) if _meets(other.version, version)]

    def pinned_by(self, entry: Entry) -> list[Entry]:
        return [other for pin in (*entry.pins, *entry.extra_pins) for other in self.meeting(entry, pin)]

    def closure(self, entries: Sequence[Entry]) -> dict[str, Entry]:
        """Returns the entries and all that they pin, directly or not, by their ids."""
        found = {entry.id: entry for entry in entries}
        unvisited = list(entries)
        while unvisited:
            for other in self.pinned_by(unvisited.pop()):
                if other.id not in found:
                    found[other.id] = other
                    unvisited.append(other)
        return found
