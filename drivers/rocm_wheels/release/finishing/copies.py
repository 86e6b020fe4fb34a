"""Keeps one copy of a library that a build installed under several names.

A wheel cannot hold symbolic links, so build back ends turn each link into a full copy. A program may open any of the
names, so each extra copy becomes a forwarder: a library with no code that depends on the copy that stays.
"""

import functools
import posixpath
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.release.finishing.codeless import codeless_library
from rocm_wheels.release.finishing.elf_tables import open_tables
from rocm_wheels.release.finishing.search_paths import folder_of, part_of
from rocm_wheels.wheel.elf import STB_GLOBAL, STB_LOCAL, Symbol

# A library that calls one of these may depend on its own location, so its copies in other folders must stay.
_LOCATING = frozenset({"dl_iterate_phdr", "dladdr", "dladdr1", "dlinfo", "dlmopen", "dlopen"})
_OF_EVERY_LIBRARY = frozenset({"__bss_start", "_edata", "_end", "_fini", "_init"})


@dataclass(frozen=True)
class Library:
    member: str
    copy: Path
    soname: str
    sha256: bytes
    # The files, in this wheel or a dependency, that supply the libraries that it needs.
    suppliers: Sequence[str]


@dataclass(frozen=True)
class _Interface:
    exports: Sequence[Symbol]
    imports: Collection[str]
    has_versions: bool

    @functools.cached_property
    def strong_exports(self) -> set[str]:
        return {it.name for it in self.exports if it.info >> 4 == STB_GLOBAL} - _OF_EVERY_LIBRARY


def forwarders(libraries: Sequence[Library], needed: Collection[str], members: Collection[str]) -> dict[str, bytes]:
    """Returns a forwarder's bytes for each copy that can be replaced. `needed` are members that others link to."""
    groups: dict[tuple[bytes, str], list[Library]] = {}
    for library in libraries:
        # Copies under unrelated names may be meant as separate instances.
        if library.soname and _stem(library.member) == _stem(library.soname):
            groups.setdefault((library.sha256, part_of(library.member)), []).append(library)
    repeated = [group for group in groups.values() if len(group) > 1]
    if not repeated:
        return {}
    interfaces = {sha256: _read_interface(it) for sha256, it in {it.sha256: it for it in libraries}.items()}
    repeated = [group for group in repeated if _can_forward(interfaces[group[0].sha256])]
    movable = _movable(repeated, interfaces)

    def rank(library: Library) -> tuple[bool, bool, bool, str]:
        is_in_a_package = f"{library.member.partition('/')[0]}/__init__.py" in members
        has_soname = posixpath.basename(library.member) == library.soname
        return not is_in_a_package, library.member not in needed, not has_soname, library.member

    contents = {}
    for group in repeated:
        kept: dict[str, Library] = {}
        for library in sorted(group, key=rank):
            here = folder_of(library.member)
            original = kept.setdefault("" if library.member in movable else here, library)
            if original is not library and (library.member not in needed or library.member in movable):
                path = posixpath.relpath(f"{folder_of(original.member)}/{posixpath.basename(original.member)}", here)
                exports = interfaces[library.sha256].exports
                contents[library.member] = codeless_library(library.soname, [f"$ORIGIN/{path}"], exports=exports)
    return contents


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".so")[0]


def _can_forward(interface: _Interface) -> bool:
    """Refuses symbol versions, which the loader seeks in the very file named, and Python extension modules."""
    return not interface.has_versions and not any(it.name.startswith("PyInit_") for it in interface.exports)


def _movable(groups: Sequence[Sequence[Library]], interfaces: Mapping[bytes, _Interface]) -> set[str]:
    """Returns the members that behave the same whichever folder's copy is loaded.

    Behind a forwarder, a library comes later in the search for symbols, so no other library may define its symbols.
    """
    definitions = Counter(name for interface in interfaces.values() for name in interface.strong_exports)
    candidates = [
        group
        for group in groups
        if _LOCATING.isdisjoint((interface := interfaces[group[0].sha256]).imports)
        and all(definitions[name] == 1 for name in interface.strong_exports)
    ]
    while True:
        first_copy = {library.member: group[0].member for group in candidates for library in group}
        alike = [
            group
            for group in candidates
            if len({tuple(first_copy.get(name, name) for name in it.suppliers) for it in group}) == 1
        ]
        if len(alike) == len(candidates):
            return set(first_copy)
        candidates = alike


def _read_interface(library: Library) -> _Interface:
    with open_tables(library.copy, library.member) as tables:
        symbols = list(tables.symbols())
        exports = [it for it in symbols if it.section and it.info >> 4 != STB_LOCAL]
        return _Interface(exports, {it.name for it in symbols if not it.section}, bool(tables.version_names()))
