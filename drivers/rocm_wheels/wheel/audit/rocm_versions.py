"""Works out which ROCm a wheel needs, and checks that the wheels of a set can share one."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import Version

from rocm_wheels.wheel.audit.findings import Code, Finding, listed
from rocm_wheels.wheel.audit.loading import native_binaries
from rocm_wheels.wheel.audit.wheel import ScannedWheel

BUNDLED = "bundled"
# These have ROCm's major version in their names.
_RUNTIME = re.compile(
    r"lib(?:amdhip64|hiprtc)(?:-[0-9a-f]{8})?\.so\.(\d{1,2})\b|amdhip64_(\d{1,2})\.dll|hiprtc(\d\d)\d\d\.dll"
)
_RUNTIME_FILE = re.compile(r"(lib)?amdhip64\b|amdhip64_", re.I)
_MAJORS_OF_SONAME = {
    "libhipblas.so.1": {5},
    "libhipblas.so.2": {6},
    "libhipblas.so.3": {7},
    "libhipblaslt.so.0": {5, 6},
    "libhipblaslt.so.1": {7},
    "libhipsolver.so.0": {5, 6},
    "libhipsolver.so.1": {7},
    "libhipsparse.so.1": {6},
    "libhipsparse.so.4": {7},
    "librocblas.so.3": {5},
    "librocblas.so.4": {6},
    "librocblas.so.5": {7},
}
# A later ROCm may keep these sonames.
_NEWEST_KNOWN_MAJOR = 7
_RELEASE = r"(\d{1,3})(?:\.(\d{1,3}))?"
_HIP_SYMBOL_VERSION = re.compile(rf"hip_{_RELEASE}")
_LABEL = re.compile(rf"rocm(?:sdk)?\.?{_RELEASE}(?!\d)")
_EXTERNAL = re.compile(rf"rocm\s*\(\s*>=\s*{_RELEASE}", re.I)
_RANGE = re.compile(rf">={_RELEASE},<(\d{{1,4}})")
_DIGITS = re.compile(r"\d+")

Release = tuple[int, int]


@dataclass(frozen=True)
class RocmNeed:
    # The major versions that fit the sonames it links. If there are several, any of them will do.
    linked: frozenset[int] = frozenset()
    # The ROCm release that its metadata or its local version names.
    stated: Release | None = None
    # A version specifier, BUNDLED, or nothing if it is not known to need ROCm.
    versions: str = ""
    # The members that link each major version, if no one version suits them all.
    conflict: str = ""

    @property
    def majors(self) -> frozenset[int]:
        return frozenset([self.stated[0]]) if self.stated else self.linked

    def agrees_with(self, other: "RocmNeed") -> bool:
        if self.linked and other.linked and not (self.stated and other.stated):
            return bool(self.linked & other.linked)
        return bool(self.majors & other.majors)


def _release(match: re.Match[str] | None) -> Release | None:
    return (int(match[1]), int(match[2] or 0)) if match else None


def _range(oldest: Release, last_major: int) -> str:
    return f">={oldest[0]}.{oldest[1]},<{last_major + 1}"


def range_of_label(version: Version) -> str:
    release = _release(_LABEL.search(version.local or ""))
    return _range(release, release[0]) if release else ""


def rocm_text(versions: str) -> str:
    """Puts RocmNeed.versions into words."""
    if not (match := _RANGE.fullmatch(versions)):
        return "its own, in the wheel" if versions == BUNDLED else versions.replace("==", "exactly ")
    major, minor, end = int(match[1]), int(match[2] or 0), int(match[3])
    first = f"{major}.{minor} or a later {major}.x" if minor else f"{major}.x"
    return first if end <= major + 1 else f"{first} {'or' if end == major + 2 else 'to'} {end - 1}.x"


def narrowest(ranges: Iterable[str]) -> str:
    """Returns the strictest of the ROCm ranges of wheels that are installed together."""

    def rank(versions: str) -> tuple[bool, bool, Release, int]:
        match = _RANGE.fullmatch(versions)
        return versions == BUNDLED, not match, _release(match) or (0, 0), -int(match[3]) if match else 0

    return max(filter(None, ranges), key=rank, default="")


def _majors_of(name: str) -> set[int]:
    match = _RUNTIME.match(name.lower())
    return {int(next(filter(None, match.groups())))} if match else _MAJORS_OF_SONAME.get(name, set())


def _linked_majors(wheel: ScannedWheel) -> tuple[frozenset[int], str]:
    """Returns the major versions that fit all the binaries, or else a description of their conflict.

    Libraries whose names differ only in digits count as alternatives.
    """
    choices: dict[str, set[int]] = {}
    users: dict[str, str] = {}
    for member, linkage in native_binaries(wheel).items():
        if known := {name: majors for name in [linkage.soname, *linkage.needed] if (majors := _majors_of(name))}:
            choices.setdefault(_DIGITS.sub("", member), set()).update(set.intersection(*known.values()))
            for name, majors in known.items():
                users.setdefault(_either(majors), f"{member} needs {name}")
    if not choices or (shared := set.intersection(*choices.values())):
        return frozenset(shared if choices else ()), ""
    return frozenset(), "; ".join(f"{user}, of ROCm {majors}" for majors, user in sorted(users.items())[:4])


def _either(majors: Iterable[int]) -> str:
    return " or ".join(map(str, sorted(majors)))


def rocm_need(wheel: ScannedWheel) -> RocmNeed:
    info = wheel.info
    linked, conflict = _linked_majors(wheel)
    pins = [pin for it in info.requirements if canonicalize_name(it.name) == "rocm" for pin in it.specifier]
    exact = next((pin.version[:64] for pin in pins if pin.operator == "=="), "")
    statements = [
        re.match(_RELEASE, exact),
        *(_EXTERNAL.match(str(line).strip()) for line in info.metadata.get_all("Requires-External", [])),
        _LABEL.search((info.version and info.version.local) or ""),
    ]
    stated = next(filter(None, map(_release, statements)), None)
    if stated and linked and stated[0] not in linked and stated[0] <= _NEWEST_KNOWN_MAJOR:
        # The sonames contradict the stated version, and they are what the loader uses.
        stated, exact = None, ""
    binaries = native_binaries(wheel)
    if any(_RUNTIME_FILE.match(posixpath.basename(member)) for member in binaries):
        return RocmNeed(linked, stated, BUNDLED, conflict)
    if exact or not (majors := RocmNeed(linked, stated).majors):
        return RocmNeed(linked, stated, exact and f"=={exact}", conflict)
    names = (name for it in binaries.values() for versions in it.versions.values() for name in versions)
    releases = filter(None, [stated, *(_release(_HIP_SYMBOL_VERSION.fullmatch(name)) for name in names)])
    oldest = max((it for it in releases if it[0] == min(majors)), default=(min(majors), 0))
    return RocmNeed(linked, stated, _range(oldest, max(majors)), conflict)


def check_rocm(project: str, need: RocmNeed, others: Sequence[tuple[str, RocmNeed]]) -> Iterator[Finding]:
    """`others` are projects with their needs. A folder may hold a project's builds for several ROCms."""
    if need.conflict:
        yield Finding(Code.MIXED_ROCM, f"It mixes ROCm's versions: {need.conflict}. Build all of it with one ROCm.")
    builds: dict[str, list[RocmNeed]] = {}
    for name, its in [(project, need), *others] if need.majors else ():
        if its.majors:
            builds.setdefault(name, []).append(its)
    ours = builds.pop(project, [])
    rivals = [
        f"{name} needs ROCm {_either({major for it in theirs for major in it.majors})}"
        for name, theirs in sorted(builds.items())
        if not any(a.agrees_with(b) for a in ours for b in theirs)
    ]
    if rivals:
        message = f"It needs ROCm {_either(need.majors)}, and {listed(rivals)}. Use wheels for one major version."
        yield Finding(Code.MIXED_ROCM, message)
