"""Checks a wheel's tags against what its binaries need."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from rocm_wheels.wheel.audit.binaries import Linkage
from rocm_wheels.wheel.audit.findings import Code, Finding, listed
from rocm_wheels.wheel.audit.loading import native_binaries, suits
from rocm_wheels.wheel.audit.members import EXTENSION_NAME, LIBRARY_NAME
from rocm_wheels.wheel.audit.tags import architecture_of, without_alias
from rocm_wheels.wheel.audit.wheel import ScannedWheel
from rocm_wheels.wheel.supplied import is_system_library

# The newest symbol versions that manylinux_2_N allows on x86-64, as auditwheel's policy has them. A row holds
# for every N up to its own. Past the last row, only glibc's own versions are known.
_FAMILIES = ("GLIBCXX", "CXXABI", "GCC", "ZLIB")
_NEWEST = {
    5: ("3.4.8", "1.3.1", "4.2.0", "0"),
    12: ("3.4.13", "1.3.3", "4.3.0", "1.2.2.4"),
    17: ("3.4.19", "1.3.7", "4.8.0", "1.2.5.2"),
    26: ("3.4.22", "1.3.10", "4.8.0", "1.2.5.2"),
    28: ("3.4.24", "1.3.11", "7.0.0", "1.2.9"),
    31: ("3.4.28", "1.3.12", "7.0.0", "1.2.9"),
    34: ("3.4.29", "1.3.13", "7.0.0", "1.2.9"),
    36: ("3.4.30", "1.3.13", "12.0.0", "1.2.9"),
    38: ("3.4.30", "1.3.13", "12.0.0", "1.2.12"),
    41: ("3.4.33", "1.3.15", "14.0.0", "1.2.12"),
}
_NAMED_VERSIONS = {"GLIBC_ABI_DT_RELR": "GLIBC_2.36"}
_SYMBOL_VERSION = re.compile(r"([A-Z]+)_(\d{1,9}(?:\.\d{1,9})*)")
_LINUX_TAG = re.compile(r"(manylinux|musllinux)_\d+_(\d{1,9})_(\w+)")
_SYSTEMS = {"ELF": "Linux", "PE": "Windows"}


def check_tags(wheel: ScannedWheel) -> Iterator[Finding]:
    # One complaint is enough for tags that are aliases of each other.
    for tag in sorted(set(map(without_alias, wheel.info.platforms))):
        native = {member: linkage for member, linkage in wheel.linkages.items() if suits(linkage, tag)}
        if native and not architecture_of(tag):
            message = (
                f"Its platform tag is {tag}, and it holds Linux binaries: {listed(native, 3)}. Give it a Linux tag."
            )
            yield Finding(Code.PLATFORM_TAG, message, next(iter(native)))
        else:
            yield from _check_foreign(wheel, tag, native)
            yield from _check_symbols(tag, native)


def glibc_of_tags(platforms: Iterable[str]) -> str:
    """Returns the oldest glibc on which installers take one of these, or nothing."""
    tags = filter(None, (_LINUX_TAG.fullmatch(without_alias(platform)) for platform in platforms))
    minors = [int(tag[2]) for tag in tags if tag[1] == "manylinux"]
    return f"2.{min(minors)}" if minors else ""


def oldest_glibc(wheel: ScannedWheel) -> str:
    """Returns the glibc that the wheel really needs, which may be newer than its tag says."""
    needed = _newest_versions(native_binaries(wheel)).get("GLIBC", [""])[0]
    return newest_glibc([glibc_of_tags(wheel.info.platforms), ".".join(needed.split(".")[:2])])


def newest_glibc(versions: Iterable[str]) -> str:
    return max(filter(None, versions), key=_numbers, default="")


def _module(member: str) -> str:
    """Returns a name that is the same for builds of one module for different systems or Pythons."""
    folder, name = posixpath.split(member)
    return posixpath.join(folder if EXTENSION_NAME.search(name) else "", name.partition(".")[0])


def _check_foreign(wheel: ScannedWheel, tag: str, native: dict[str, Linkage]) -> Iterator[Finding]:
    """A wheel may carry launchers and helpers for other systems. Its extensions and GPU code must load here."""
    with_gpu_code = {library.name for library in wheel.libraries}
    loadable = set(map(_module, native))
    found: dict[tuple[bool, str], list[str]] = {}
    for member, linkage in wheel.linkages.items():
        if member in native:
            continue
        is_vital = member in with_gpu_code or bool(EXTENSION_NAME.search(member))
        is_launcher = linkage.format == "PE" and not LIBRARY_NAME.search(member)
        if is_vital or (architecture_of(tag) and not is_launcher):
            is_fault = not native or (is_vital and _module(member) not in loadable)
            system = f"{linkage.architecture or 'another processor'} on {_SYSTEMS[linkage.format]}"
            found.setdefault((is_fault, system), []).append(member)
    for (is_fault, system), members in found.items():
        message = f"Its platform tag is {tag}, and {_are(members)} for {system}."
        yield Finding(Code.PLATFORM_TAG, message, members[0], is_fault)


def _are(members: list[str]) -> str:
    return f"{listed(members, 3)} {'is' if len(members) == 1 else 'are'}"


def _check_symbols(tag: str, binaries: dict[str, Linkage]) -> Iterator[Finding]:
    if not (linux := _LINUX_TAG.fullmatch(tag)):
        return
    allowed = {"GLIBC": "0"} if linux[1] == "musllinux" else _allowed(int(linux[2]), linux[3])
    for family, (version, member) in sorted(_newest_versions(binaries).items()):
        if family in allowed and _numbers(version) > _numbers(allowed[family]):
            limit = f"{family}_{allowed[family]} at most" if allowed[family] != "0" else f"no {family} version"
            message = (
                f"Its platform tag {tag} allows {limit}, and {member} needs {family}_{version}. "
                "Give it a newer tag, or build it on an older system."
            )
            yield Finding(Code.PLATFORM_TAG, message, member, is_fatal=linux[1] == "musllinux")


def _allowed(minor: int, architecture: str) -> dict[str, str]:
    rows = [row for newest, row in _NEWEST.items() if minor <= newest and architecture == "x86_64"]
    return {"GLIBC": f"2.{minor}"} | (dict(zip(_FAMILIES, rows[0], strict=True)) if rows else {})


def _numbers(version: str) -> list[int]:
    return [int(number) for number in version.split(".")]


def _newest_versions(binaries: dict[str, Linkage]) -> dict[str, tuple[str, str]]:
    """Returns the newest version of each family that is asked of the system, and the member that asks."""
    held = {linkage.soname for linkage in binaries.values()}
    newest: dict[str, tuple[str, str]] = {}
    for member, linkage in binaries.items():
        for library, versions in linkage.versions.items():
            for name in versions if is_system_library(library) and library not in held else ():
                match = _SYMBOL_VERSION.fullmatch(_NAMED_VERSIONS.get(name, name))
                if match and _numbers(match[2]) > _numbers(newest.get(match[1], ("0",))[0]):
                    newest[match[1]] = (match[2], member)
    return newest
