"""The catalog: the record of a site's wheels and of its pending changes. Every page is generated from it.

A site is everything under one folder or S3 prefix. It has one package index for all GPUs, or one for each GPU family.
"""

import dataclasses
import datetime
import enum
import functools
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from packaging.tags import Tag
from packaging.utils import BuildTag, parse_wheel_filename
from packaging.version import Version

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.wheel.audit.code_objects import SPIRV
from rocm_wheels.wheel.audit.platforms import glibc_of_tags
from rocm_wheels.wheel.audit.rocm_versions import range_of_label
from rocm_wheels.wheel.audit.targets import modes_of_all
from rocm_wheels.wheel.channels import channel_of, date_of

VERSION = 2
CATALOG = "catalog.json"
ONE_INDEX = "simple"
MAX_CATALOG_BYTES = 256 << 20

# These names become parts of file paths, so they must not be able to lead out of the site.
INDEX_NAME = re.compile(r"[A-Za-z0-9][\w.+-]*", re.ASCII)
WHEEL_NAME = re.compile(r"[A-Za-z0-9][\w.+!-]*\.whl", re.ASCII)
_SHA256 = re.compile(r"[0-9a-f]{64}")
_GLIBC = re.compile(r"([0-9]{1,9}(\.[0-9]{1,9})?)?")
_DIGITS_IN_A_KEY = 16


class State(enum.StrEnum):
    # Not on any page, since it is being added or removed.
    HIDDEN = "hidden"
    # Installed only for an exact pin. Wheels that pin each other in a cycle are added and removed through this state.
    YANKED = "yanked"
    LISTED = "listed"
    # Not on any page. Its file stays for a while, for clients that have an older page.
    RETIRED = "retired"
    # Its file is gone. The entry stays, so that the name is never reused for other content.
    DELETED = "deleted"


@dataclass(frozen=True)
class Entry:
    """A wheel in one index. Times are UTC, in ISO 8601."""

    index: str
    name: str
    sha256: str
    size: int
    metadata_sha256: str
    published: str
    requires_python: str = ""
    targets: Sequence[str] = ()
    # Its exact requirements on wheels of the same index, and those that apply only with an extra.
    pins: Sequence[str] = ()
    extra_pins: Sequence[str] = ()
    state: str = State.HIDDEN
    retired: str = ""
    # The ROCm and glibc versions that it needs, as in the audit's Fit.
    rocm: str = ""
    glibc: str = ""

    @property
    def id(self) -> str:
        return f"{self.index}/{self.name}"

    @property
    def key(self) -> str:
        """The file's path in the site. It includes the hash, so no upload overwrites and families share files."""
        return f"files/{self.sha256[:_DIGITS_IN_A_KEY]}/{self.name}"

    @property
    def metadata_key(self) -> str:
        return f"{self.key}.metadata"

    @property
    def project(self) -> str:
        return _parsed(self.name)[0]

    @property
    def version(self) -> Version:
        return _parsed(self.name)[1]

    @property
    def build(self) -> BuildTag:
        return _parsed(self.name)[2]

    @property
    def tags(self) -> frozenset[Tag]:
        return _parsed(self.name)[3]

    @property
    def folder(self) -> str:
        """Where its project's page is."""
        return f"{self.index}/{self.project}"

    @property
    def kind(self) -> object:
        """Equal for wheels that supersede each other: the same index, project, channel, tags and GPUs."""
        return self.folder, channel_of(self.version), self.tags, self.processors

    @property
    def age(self) -> tuple[Version, datetime.date, str, Version]:
        """A sort key, newest last. Local versions may sort out of order, so the time of publishing goes first."""
        return public_part(self.version), date_of(self.version) or datetime.date.min, self.published, self.version

    @property
    def processors(self) -> frozenset[str]:
        return processors_of(tuple(self.targets))


@dataclass(frozen=True)
class Step:
    state: str
    ids: Sequence[str]


@dataclass(frozen=True)
class Catalog:
    """One revision of the catalog.

    The next revision is written only once this one's `stale` pages are rewritten and its `trash` is deleted. So clients
    see pages from at most two consecutive revisions, and each step is safe with any such mixture.
    """

    revision: int = 0
    entries: Sequence[Entry] = ()
    stale: Sequence[str] = ()
    trash: Sequence[str] = ()
    steps: Sequence[Step] = ()

    def having(self, *states: State) -> list[Entry]:
        return [entry for entry in self.entries if entry.state in states]

    def advanced(self, now: str) -> "Catalog":
        """Returns the next revision, in which the first step is taken."""
        if not self.steps:
            return Catalog(self.revision + 1, self.entries)
        state, ids = self.steps[0].state, set(self.steps[0].ids)
        retired = now if state == State.RETIRED else ""
        moved = {it.id: dataclasses.replace(it, state=state, retired=retired) for it in self.entries if it.id in ids}
        is_seen = state not in (State.RETIRED, State.DELETED)
        return Catalog(
            self.revision + 1,
            [moved.get(entry.id, entry) for entry in self.entries],
            stale=sorted({entry.folder for entry in moved.values() if is_seen}),
            trash=sorted(moved) if state == State.DELETED else (),
            steps=self.steps[1:],
        )

    def finished(self, now: str) -> "Catalog":
        """Returns what it will be after its last step."""
        return functools.reduce(lambda catalog, _: catalog.advanced(now), self.steps, self)


_parsed = functools.cache(parse_wheel_filename)


@functools.cache
def split_pin(pin: str) -> tuple[str, Version]:
    project, _, version = pin.partition("==")
    return project, Version(version)


@functools.cache
def processors_of(targets: tuple[str, ...]) -> frozenset[str]:
    return frozenset(mode[0] for mode in modes_of_all(targets)) - {SPIRV}


@functools.cache
def public_part(version: Version) -> Version:
    return Version(version.public)


def newest_of(entries: Iterable[Entry]) -> list[Entry]:
    return list({entry.kind: entry for entry in sorted(entries, key=lambda it: it.age)}.values())


def write_catalog(catalog: Catalog) -> bytes:
    """One entry to a line."""
    head = {"version": VERSION, **vars(catalog), "steps": [vars(step) for step in catalog.steps]}
    del head["entries"]
    rows = ",\n".join(json.dumps(vars(entry), separators=(",", ":")) for entry in catalog.entries)
    content = f'{json.dumps(head).removesuffix("}")}, "entries": [\n{rows}\n]}}\n'.encode()
    if len(content) > MAX_CATALOG_BYTES:
        raise UserError(f"{CATALOG} would pass its limit of {MAX_CATALOG_BYTES >> 20} MiB. Publish to a new prefix.")
    return content


def read_catalog(content: bytes, where: str) -> Catalog:
    """Parses the catalog by hand, since records.py would take seconds for a large one."""
    try:
        plain = json.loads(content)
        if (version := plain.pop("version")) not in (1, VERSION):
            raise UserError(f"{where} has the version {version!r:.20}, and this is for {VERSION}. Update rocm-wheels.")
        rows = map(_from_version_1, plain.pop("entries")) if version == 1 else plain.pop("entries")
        entries, steps = [Entry(**it) for it in rows], [Step(**it) for it in plain.pop("steps")]
        catalog = Catalog(entries=entries, steps=steps, **plain)
        _check(catalog)
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise UserError(
            f"{where} is damaged, or is another program's: {printable(repr(error)):.200}. "
            "Restore it, or publish to a new prefix."
        ) from error
    return catalog


def _from_version_1(row: dict[str, Any]) -> dict[str, Any]:
    """Version 1 recorded neither ROCm nor glibc, so derive them from the wheel's name instead of downloading it."""
    _, version, _, tags = _parsed(row["name"])
    return row | {"rocm": range_of_label(version), "glibc": glibc_of_tags(tag.platform for tag in tags)}


def _check(catalog: Catalog) -> None:
    states = set(State)
    for it in catalog.entries:
        is_safe = INDEX_NAME.fullmatch(it.index) and WHEEL_NAME.fullmatch(it.name) and _SHA256.fullmatch(it.sha256)
        texts = [it.metadata_sha256, it.published, it.requires_python, it.retired, it.rocm, *it.targets]
        if not (is_safe and it.state in states and isinstance(it.size, int) and _are_texts(texts)):
            raise ValueError(f"the entry of {it.name}")
        if not _GLIBC.fullmatch(it.glibc):
            raise ValueError(f"the glibc of {it.name}")
        _parsed(it.name)
        for pin in (*it.pins, *it.extra_pins):
            split_pin(pin)
    if not set(catalog.stale) <= {entry.folder for entry in catalog.entries}:
        raise ValueError("its stale pages")
    if not isinstance(catalog.revision, int) or not _are_texts(catalog.trash):
        raise ValueError("its revision or its trash")
    if not all(step.state in states and _are_texts(step.ids) for step in catalog.steps):
        raise ValueError("its steps")


def _are_texts(items: Iterable[object]) -> bool:
    return all(isinstance(item, str) for item in items)
