"""Checks that a wheel's binaries will find their libraries on another machine."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from rocm_wheels.wheel.audit.binaries import Linkage
from rocm_wheels.wheel.audit.findings import Code, Expected, Finding, listed
from rocm_wheels.wheel.audit.members import EXTENSION_NAME, LIBRARY_NAME
from rocm_wheels.wheel.audit.tags import architecture_of
from rocm_wheels.wheel.audit.wheel import ScannedWheel, path_from
from rocm_wheels.wheel.metadata import site_path
from rocm_wheels.wheel.supplied import SYSTEM_ROCM_FOLDER, is_rocm_library, is_system_library, is_torch_library

_ORIGIN = re.compile(r"\$(ORIGIN\b|\{ORIGIN\})")
_MAX_ENTRIES_SHOWN = 3
_ARCHITECTURES = ("x86_64", "aarch64", "ppc64le", "riscv64", "amd64", "arm64", "win32")


def suits(linkage: Linkage, platform: str) -> bool:
    architecture = architecture_of(platform)
    is_native = linkage.format == ("PE" if platform.startswith("win") else "ELF")
    return is_native and (architecture not in _ARCHITECTURES or architecture == linkage.architecture)


def native_binaries(wheel: ScannedWheel) -> dict[str, Linkage]:
    """Leaves out the binaries that a wheel carries for other systems, such as launchers."""
    platforms = wheel.info.platforms or ["any"]
    return {member: it for member, it in wheel.linkages.items() if any(suits(it, platform) for platform in platforms)}


def vital_binaries(wheel: ScannedWheel) -> set[str]:
    """Returns the binaries that must load: extensions, users of ROCm, and all that those need.

    A wheel's other libraries may be meant for other vendors' GPUs.
    """
    binaries = native_binaries(wheel)
    holders: dict[str, list[str]] = {}
    for member, linkage in binaries.items():
        for name in {posixpath.basename(member), linkage.soname}:
            holders.setdefault(name, []).append(member)
    with_code = {member for library in wheel.libraries for member in library.members}
    pending = [
        member
        for member, linkage in binaries.items()
        if member in with_code or EXTENSION_NAME.search(member) or any(map(is_rocm_library, linkage.needed))
    ]
    vital = set(pending)
    while pending:
        for name in binaries[pending.pop()].needed:
            pending += (found := [it for it in holders.pop(posixpath.basename(name), ()) if it not in vital])
            vital.update(found)
    return vital


def check_loading(wheel: ScannedWheel, expected: Expected, others: Sequence[ScannedWheel]) -> Iterator[Finding]:
    # Other systems' libraries have formats that the audit does not know.
    knows_libraries = any(map(architecture_of, wheel.info.platforms))
    for member in sorted(wheel.false_libraries):
        is_library = LIBRARY_NAME.search(member)
        if knows_libraries or not is_library:
            message = f"{member} is named like {'a library' if is_library else 'GPU code'}, and is empty or damaged."
            yield Finding(Code.NOT_A_LIBRARY, message, member)
    binaries = native_binaries(wheel)
    yield from _check_search_paths(binaries)
    if binaries:
        yield from _check_needs(wheel, binaries, expected, others)


def _check_search_paths(binaries: dict[str, Linkage]) -> Iterator[Finding]:
    """Reports bad RPATH and RUNPATH entries, with one finding for all the libraries that share them."""
    offenders: dict[str, list[str]] = {}
    for member, linkage in binaries.items():
        for kind, entries in linkage.search_paths.items():
            if absolute := [entry for entry in entries if entry.startswith("/") and entry != SYSTEM_ROCM_FOLDER]:
                problem = f"absolute {kind} entries: {listed(absolute, _MAX_ENTRIES_SHOWN)}"
                offenders.setdefault(f"{problem}. Whatever a machine has there may be loaded", []).append(member)
            if loose := [repr(entry) for entry in entries if not entry.startswith("/") and not _ORIGIN.match(entry)]:
                problem = f"empty or relative {kind} entries: {listed(loose, _MAX_ENTRIES_SHOWN)}"
                offenders.setdefault(f"{problem}. They start at the working directory", []).append(member)
    for problem, members in offenders.items():
        subject = f"{listed(members, _MAX_ENTRIES_SHOWN)} {'has' if len(members) == 1 else 'have'}"
        way_out = f"Keep only {SYSTEM_ROCM_FOLDER} and entries that start with $ORIGIN."
        yield Finding(Code.RUNPATH, f"{subject} {problem}. {way_out}", members[0], is_fatal=False)


def _searched_folders(member: str, linkage: Linkage) -> set[str]:
    """Returns folders relative to site-packages. The loader ignores an RPATH beside a RUNPATH."""
    entries = linkage.search_paths.get("RUNPATH") or linkage.search_paths.get("RPATH", ())
    here = posixpath.dirname(site_path(member)) or "."
    return {posixpath.normpath(here + entry[origin.end() :]) for entry in entries if (origin := _ORIGIN.match(entry))}


def _check_needs(
    wheel: ScannedWheel, binaries: dict[str, Linkage], expected: Expected, others: Sequence[ScannedWheel]
) -> Iterator[Finding]:
    is_windows = next(iter(binaries.values())).format == "PE"
    key = str.lower if is_windows else str
    # The loader finds a library that is already loaded by its soname, whatever its file is called.
    held: dict[str, set[str]] = {linkage.soname: set() for linkage in binaries.values()}
    for member in binaries:
        folder, name = posixpath.split(site_path(member))
        held.setdefault(key(name), set()).add(folder or ".")
    others = [other for other in others if other.info.project != wheel.info.project]
    beside = {key(posixpath.basename(member)) for other in others for member in other.info.members}
    unseen = {canonicalize_name(it.name) for it in wheel.info.requirements} - {other.info.project for other in others}
    is_torch_unseen = all(it.info.project != "torch" for it in [wheel, *others])

    places = set(map(site_path, binaries))
    missing: dict[tuple[str, str], list[str]] = {}
    for member, linkage in binaries.items():
        folders = _searched_folders(member, linkage)
        reached = sorted(unseen & {canonicalize_name(it.split("/")[0].removesuffix(".libs")) for it in folders})
        unreachable = []
        for name in linkage.needed:
            if is_system_library(name) or is_rocm_library(name) or key(name) in beside:
                continue
            if (origin := _ORIGIN.match(name)) and path_from(member, f".{name[origin.end() :]}") in places:
                continue
            if key(name) in held:
                if not is_windows and not held[name] & folders:
                    unreachable.append(name)
            elif is_torch_library(name) and is_torch_unseen:
                if "torch" not in unseen:
                    missing.setdefault((name, "It is torch's, which the wheel does not require."), []).append(member)
            elif not any(fnmatch.fnmatchcase(name, pattern) for pattern in expected.external_libraries):
                excuse = f"It may come with {listed(reached)}: audit the wheels together to know." if reached else ""
                missing.setdefault((name, excuse), []).append(member)
        if unreachable:
            message = (
                f"{member} needs {listed(unreachable)}, which the wheel holds outside its RUNPATH. "
                "It loads only if the package loads that first."
            )
            yield Finding(Code.UNREACHABLE_LIBRARY, message, member, is_fault=False)
    vital = vital_binaries(wheel)
    for (name, excuse), members in sorted(missing.items()):
        is_fatal = not vital or not vital.isdisjoint(members)
        way_out = excuse or "Bundle it, or audit the wheel together with the one that holds it."
        message = f"Nothing here supplies {listed([name])}, needed by {listed(members, _MAX_ENTRIES_SHOWN)}. {way_out}"
        yield Finding(Code.MISSING_LIBRARY, message, members[0], is_fault=not excuse, is_fatal=is_fatal)
