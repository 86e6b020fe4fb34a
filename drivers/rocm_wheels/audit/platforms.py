"""Checks a wheel's tags against what its binaries need."""

import re
from collections.abc import Iterator

from rocm_wheels.audit.binaries import Linkage
from rocm_wheels.audit.findings import Code, Finding, listed
from rocm_wheels.audit.loading import native_binaries
from rocm_wheels.audit.supplied import is_system_library
from rocm_wheels.audit.wheel import Wheel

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
_OLD_NAMES = {"manylinux1": "manylinux_2_5", "manylinux2010": "manylinux_2_12", "manylinux2014": "manylinux_2_17"}
_NAMED_VERSIONS = {"GLIBC_ABI_DT_RELR": "GLIBC_2.36"}
_SYMBOL_VERSION = re.compile(r"([A-Z]+)_(\d{1,9}(?:\.\d{1,9})*)")
_LINUX_TAG = re.compile(r"(?:(manylinux|musllinux)_\d+_(\d{1,9})|linux)_(\w+)")
_EXTENSION = re.compile(r"\.(?:cpython-|cp)(3\d+)t?[a-z]*-[\w-]+\.(?:so|pyd)$")
_ARCHITECTURES = ("x86_64", "aarch64", "ppc64le", "riscv64", "amd64", "arm64", "win32")


def check_tags(wheel: Wheel) -> Iterator[Finding]:
    binaries = native_binaries(wheel)
    if not binaries:
        return
    # One complaint is enough for tags that are aliases of each other.
    findings = {}
    for platform in wheel.info.platforms:
        old_name, _, rest = platform.partition("_")
        tag = f"{_OLD_NAMES[old_name]}_{rest}" if old_name in _OLD_NAMES else platform
        findings[tag] = list(_check_platform(tag, binaries))
    for found in findings.values():
        yield from found
    pythons = {tag.interpreter for tag in wheel.info.tags if tag.abi.startswith("cp")}
    built_for = {f"cp{match[1]}": member for member in binaries if (match := _EXTENSION.search(member))}
    if pythons and built_for and not pythons & built_for.keys():
        python, member = min(built_for.items())
        yield Finding(
            Code.PLATFORM_TAG, f"Its tag says {listed(sorted(pythons))}, and {member} is for {python}.", member
        )


def _check_platform(tag: str, binaries: dict[str, Linkage]) -> Iterator[Finding]:
    first = next(iter(binaries))
    linux = _LINUX_TAG.fullmatch(tag)
    if not linux and not tag.startswith("win"):
        message = f"Its platform tag is {tag}, and it holds Linux binaries: {listed(binaries, 3)}. Give it a Linux tag."
        yield Finding(Code.PLATFORM_TAG, message, first)
        return
    architecture = linux[3] if linux else tag.removeprefix("win_")
    found = {linkage.architecture for linkage in binaries.values()}
    if architecture in _ARCHITECTURES and architecture not in found:
        actual = binaries[first].architecture or "another processor"
        yield Finding(Code.PLATFORM_TAG, f"Its platform tag is {tag}, and {first} is for {actual}.", first)
    if not linux or not linux[1]:
        return
    allowed = {"GLIBC": "0"} if linux[1] == "musllinux" else _allowed(int(linux[2]), architecture)
    for family, (version, member) in sorted(_newest_versions(binaries).items()):
        if family in allowed and _numbers(version) > _numbers(allowed[family]):
            limit = f"{family}_{allowed[family]} at most" if allowed[family] != "0" else f"no {family} version"
            message = (
                f"Its platform tag {tag} allows {limit}, and {member} needs {family}_{version}. "
                "Give it a newer tag, or build it on an older system."
            )
            yield Finding(Code.PLATFORM_TAG, message, member)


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
