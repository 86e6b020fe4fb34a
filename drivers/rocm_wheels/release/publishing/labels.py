"""Finds local version labels that sort in the wrong order. PEP 440 compares them as text, so rocm10 is below rocm7."""

import re
from collections.abc import Iterator, Sequence

from packaging.version import Version

from rocm_wheels.release.publishing.catalog import Entry
from rocm_wheels.release.publishing.pins import Shelf, requirement_of
from rocm_wheels.wheel.channels import date_of

# A build for a development SDK, whose label has "devrocm", is meant to sort low.
_ROCM = re.compile(r"\brocm(\d+(?:\.\d+)*)")


def superseded(present: Sequence[Entry]) -> set[str]:
    """Returns the ids of the builds that pip would prefer to one for a newer ROCm. The pages list them as yanked."""
    shelf = Shelf(present)
    return {high.id for entry in present for low, high in _rivals(entry, shelf) if _rocm_order(low, high) > 0}


def misordered(given: Sequence[Entry], present: Sequence[Entry], site_url: str) -> list[str]:
    """Returns a warning for each build that pip ranks below an older one, where ROCm's version is not the cause.

    Such labels may stand for variants, so neither build is yanked. Only pairs with one of `given` count.
    """
    shelf = Shelf(present)
    hidden = {
        (low.index, requirement_of(low, site_url)): (low, high)
        for entry in given
        for low, high in _rivals(entry, shelf)
        if _rocm_order(low, high) == 0 and low.published > high.published
    }
    return [
        f"in {index}, {newer.project} {newer.version} sorts below the older {older.version}, "
        f"so pip prefers that. To get it, ask for {requirement}"
        for (index, requirement), (newer, older) in sorted(hidden.items())
    ]


def _rivals(entry: Entry, shelf: Shelf) -> Iterator[tuple[Entry, Entry]]:
    """Pairs the entry with each build that differs only in its label. The one that pip prefers comes second."""
    for other in sorted(shelf.with_any_label(entry, entry.project, entry.version), key=lambda it: it.version):
        low, high = sorted([entry, other], key=lambda it: it.version)
        if low.version != high.version and date_of(low.version) == date_of(high.version):
            yield low, high


def _rocm_order(a: Entry, b: Entry) -> int:
    """Returns 1 if `a` is for a newer ROCm, -1 for an older one, and 0 if the labels do not tell."""
    ours, theirs = (_ROCM.search(entry.version.local or "") for entry in (a, b))
    if not (ours and theirs):
        return 0
    return (Version(ours[1]) > Version(theirs[1])) - (Version(ours[1]) < Version(theirs[1]))
