"""Finds the sets of wheels that people would install: each project's newest, with the siblings that suit it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from packaging.tags import Tag

from rocm_wheels.release.publishing.catalog import ONE_INDEX, Entry, newest_of
from rocm_wheels.release.publishing.pins import Shelf, requirement_of
from rocm_wheels.wheel.audit.platforms import newest_glibc
from rocm_wheels.wheel.audit.pythons import Python, admitted
from rocm_wheels.wheel.audit.rocm_versions import narrowest
from rocm_wheels.wheel.audit.tags import architecture_of, go_together
from rocm_wheels.wheel.audit.targets import in_order
from rocm_wheels.wheel.channels import CHANNELS, channel_of

_PYTHON = re.compile(r"cp3(\d+)")
_ANY = "any"


@dataclass
class WheelSet:
    """Wheels that are installed together. An empty field means any GPU, system or Python."""

    index: str
    channel: str
    system: str
    processors: Sequence[str]
    # What to give pip.
    pins: Sequence[str]
    # For each Python, such as 3.13 or 3.14t.
    members: dict[str, list[Entry]] = field(default_factory=dict)

    @property
    def wheels(self) -> list[Entry]:
        return list({entry.name: entry for members in self.members.values() for entry in members}.values())

    @property
    def pythons(self) -> frozenset[Python]:
        """One abi3 wheel serves more Pythons than its tag names."""
        groups = ([admitted(it.tags, it.requires_python) for it in members] for members in self.members.values())
        return frozenset[Python]().union(*(first.intersection(*rest) for first, *rest in groups))

    @property
    def rocm(self) -> str:
        return narrowest(entry.rocm for entry in self.wheels)

    @property
    def glibc(self) -> str:
        return newest_glibc(entry.glibc for entry in self.wheels)


def newest_sets(present: Sequence[Entry], site_url: str, among: Sequence[Entry] | None = None) -> list[WheelSet]:
    """Returns sets that hold the newest of each project `among` these, for each channel, GPU, system and Python."""
    shelf = Shelf(present)
    groups: dict[tuple[str, str], list[Entry]] = {}
    for entry in newest_of(present if among is None else among):
        groups.setdefault((entry.index, channel_of(entry.version)), []).append(entry)
    gpus_of_family: dict[str, set[str]] = {}
    for entry in present:
        if entry.index != ONE_INDEX:
            gpus_of_family.setdefault(entry.index, set()).update(entry.processors)
    sets: dict[object, WheelSet] = {}
    for (index, channel), heads in groups.items():
        for machine in _machines(heads):
            for members in _cover(heads, shelf, frozenset([machine])):
                tags = [tag for entry in members for tag in entry.tags]
                system = "" if all(tag.platform == _ANY for tag in tags) else _system(machine)
                python = "" if all(tag.interpreter.startswith("py") for tag in tags) else _python(machine)
                gpus = tuple(in_order(_shared_gpus(members) or gpus_of_family.get(index, ())))
                key = (index, channel, system, gpus, tuple(requirement_of(entry, site_url) for entry in members))
                sets.setdefault(key, WheelSet(*key)).members[python] = members
    return sorted(sets.values(), key=lambda it: (it.index, -CHANNELS.index(it.channel), it.system, it.pins))


def _python(tag: Tag) -> str:
    version = _PYTHON.fullmatch(tag.interpreter)
    return f"3.{version[1]}{'t' * tag.abi.endswith('t')}" if version else tag.interpreter


def _system(tag: Tag) -> str:
    architecture = architecture_of(tag.platform).replace("amd64", "x86_64")
    name = "Windows" if tag.platform.startswith("win") else "Linux"
    return tag.platform if not architecture else name if architecture == "x86_64" else f"{name} {architecture}"


def _machines(entries: Sequence[Entry]) -> list[Tag]:
    """Returns a tag for each Python on each system that these wheels name."""
    tags = sorted({tag for entry in entries for tag in entry.tags}, key=str)
    pythons = {(it.interpreter, it.abi if it.abi.startswith(("cp", "pypy")) else it.interpreter) for it in tags}
    specific = sorted((it for it in pythons if not it[0].startswith("py")), key=lambda it: (len(it[0]), it))
    platforms = {_system(tag): tag.platform for tag in tags if tag.platform != _ANY}
    return [Tag(*python, it) for python in specific or [("py3", "none")] for it in platforms.values() or [_ANY]]


def _cover(heads: Sequence[Entry], shelf: Shelf, machine: frozenset[Tag]) -> Iterator[list[Entry]]:
    """Groups the newest wheels that pins connect, where they agree on versions and have a GPU in common."""
    suitable = (head for head in sorted(heads, key=lambda it: it.age, reverse=True) if go_together(head.tags, machine))
    parts = sorted(filter(None, (_with_pinned(head, shelf, machine) for head in suitable)), key=len, reverse=True)
    covered: set[str] = set()
    for seed in parts:
        if next(iter(seed.values())).id in covered:
            continue
        members = dict(seed)
        for part in parts:
            shared = members.keys() & part.keys()
            agrees = shared and all(members[project].version == part[project].version for project in shared)
            if agrees and _shared_gpus([*members.values(), *part.values()]) != frozenset():
                members = part | members
        covered.update(entry.id for entry in members.values())
        yield [members[project] for project in sorted(members)]


def _with_pinned(head: Entry, shelf: Shelf, machine: frozenset[Tag]) -> dict[str, Entry]:
    """Returns a wheel and all that it pins, by project, or {} if a pin has no wheel for this machine."""
    members = {head.project: head}
    unvisited = [head]
    while unvisited:
        entry = unvisited.pop()
        for pin in entry.pins:
            if not (found := [it for it in shelf.meeting(entry, pin) if go_together(it.tags, machine)]):
                return {}
            if (best := max(found, key=lambda it: it.age)).project not in members:
                members[best.project] = best
                unvisited.append(best)
    return members


def _shared_gpus(members: Sequence[Entry]) -> frozenset[str] | None:
    """None where no member has GPU code."""
    served = [entry.processors for entry in members if entry.processors]
    return frozenset.intersection(*served) if served else None
