"""Checks a wheel as a package: its members, its names and versions, and its pins on the wheels beside it."""

import fnmatch
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.tags import parse_tag
from packaging.utils import canonicalize_name
from packaging.version import Version

from rocm_wheels.wheel.audit.findings import Code, Expected, Finding, counted, listed
from rocm_wheels.wheel.audit.tags import go_together
from rocm_wheels.wheel.reader import DistInfo

_ROCM_INIT = "torch/_rocm_init.py"
_UNSAFE_NAME = re.compile(r"^/|^[A-Za-z]:|\\|(^|/)\.\.(/|$)")
_MAX_TAG_LENGTH = 256


def check_members(info: DistInfo, expected: Expected) -> Iterator[Finding]:
    if all(member.partition("/")[0] in info.folders for member in info.members):
        message = f"It should hold a package, and holds only {counted(len(info.members), 'file')} of metadata."
        yield Finding(Code.EMPTY_WHEEL, message)
    if unsafe := list(filter(_UNSAFE_NAME.search, info.members)):
        yield Finding(Code.MEMBER_NAME, f"These names may lead out of site-packages: {listed(unsafe)}.", unsafe[0])
    if twice := [member for member, count in Counter(info.members).items() if count > 1]:
        yield Finding(Code.MEMBER_NAME, f"It holds more than one of: {listed(twice)}.", twice[0])
    required = list(expected.required_members)
    # A torch that requires `rocm` finds the SDK through this generated file, and ignores its absence on import.
    if info.project == "torch" and info.requires("rocm") and _ROCM_INIT not in required:
        required.append(_ROCM_INIT)
    for pattern in required:
        if not fnmatch.filter(info.members, pattern):
            message = f"It lacks {pattern}, which its build should add. Does the back end obey a .gitignore?"
            yield Finding(Code.MISSING_MEMBER, message, pattern)


def check_metadata(info: DistInfo) -> Iterator[Finding]:
    for message in _metadata_faults(info):
        yield Finding(Code.METADATA, message)
    lines = [str(line).strip()[:_MAX_TAG_LENGTH] for line in info.wheel.get_all("Tag", [])]
    if info.tags and "WHEEL" in info.files and len(info.folders) == 1 and not _are_its_tags(lines, info):
        in_name = listed(sorted(map(str, info.tags)))
        message = f"It has the tags {listed(lines) or '(none)'} in its WHEEL, and {in_name} in its file name."
        # This is not fatal, since installers use the tags in the file name.
        yield Finding(Code.METADATA, message, is_fatal=False)


def _version(text: str) -> Version | None:
    try:
        return Version(text)
    except ValueError:
        return None


def _metadata_faults(info: DistInfo) -> Iterator[str]:
    if info.name_error:
        yield f"{info.file_name} is not a name that pip accepts: {info.name_error}."
    if len(info.folders) != 1:
        yield f"It should hold one .dist-info folder, and holds {listed(info.folders) or 'none'}."
        return
    if absent := [name for name in ("METADATA", "WHEEL") if name not in info.files]:
        yield f"{info.folders[0]} lacks {' and '.join(absent)}."
        return
    folder_project, _, folder_version = info.folders[0].removesuffix(".dist-info").rpartition("-")
    stated = {
        "its METADATA": (str(info.metadata.get("Name", "")).strip(), str(info.metadata.get("Version", "")).strip()),
        "its .dist-info folder's name": (folder_project, folder_version),
    }
    for place, (project, version) in stated.items():
        if info.project and canonicalize_name(project) != info.project:
            yield f"It has the project {project!r:.200} in {place}, and {info.project} in its file name."
        if not _version(version):
            yield f"It has the version {version!r:.200} in {place}, which PEP 440 does not allow."
        elif info.version and _version(version) != info.version:
            yield f"It has the version {version!r:.200} in {place}, and {info.version} in its file name."
    if not re.fullmatch(r"1(\.[0-9]+)+", str(info.wheel.get("Wheel-Version", "")).strip()):
        yield f"Its WHEEL has the Wheel-Version {info.wheel.get('Wheel-Version')!r:.40}, and pip needs 1.x."
    for text in info.bad_requirements:
        yield f"It requires {text!r:.200}, which pip cannot read."


def _are_its_tags(lines: Sequence[str], info: DistInfo) -> bool:
    try:
        # Check each line first, since a line expands to every combination of its parts and a wrong one can be huge.
        distinct = set(lines)
        return all(parse_tag(line) <= info.tags for line in distinct) and info.tags == set().union(
            *map(parse_tag, distinct)
        )
    except ValueError:
        return False


def check_pins(info: DistInfo, others: Sequence[DistInfo]) -> Iterator[Finding]:
    """A folder may hold several versions of a project, and pip takes one that fits."""
    if not others:
        return
    usable = [other for other in others if go_together(info.tags, other.tags)]
    for project, pins in _pins(info).items():
        pin = " and ".join(f"{it.name}{it.specifier}" for it in pins)
        versions = {other.version for other in usable if other.project == project and other.version}
        if versions and not _meeting(pins, versions):
            yield Finding(Code.PIN, f"It requires {pin}, and {pins[0].name} is {listed(map(str, sorted(versions)))}.")
        elif versions:
            if info.project in (rivals := _rivals(project, versions, [info, *usable])):
                message = f"It requires {pin}, and no version here suits all of {listed(rivals)}."
                yield Finding(Code.PIN, message)
        elif unusable := [other.file_name for other in others if other.project == project]:
            message = f"It requires {pin}, which is here only for another Python or system: {listed(unusable, 3)}."
            yield Finding(Code.PIN, message)
        elif any("+" in specifier.version for it in pins for specifier in it.specifier):
            message = f"It requires {pin}, which is not among these wheels, and PyPI has no local versions."
            yield Finding(Code.PIN, message, is_fault=False)


def _pins(info: DistInfo, only: str = "") -> dict[str, list[Requirement]]:
    pins: dict[str, list[Requirement]] = {}
    for requirement in info.requirements:
        project = canonicalize_name(requirement.name)
        if project != info.project and only in ("", project) and applies(requirement, info):
            pins.setdefault(project, []).append(requirement)
    return pins


def _meeting(pins: Sequence[Requirement], versions: set[Version]) -> set[Version]:
    return {it for it in versions if all(pin.specifier.contains(it, prereleases=True) for pin in pins)}


def _rivals(project: str, versions: set[Version], wheels: Sequence[DistInfo]) -> list[str]:
    """Returns the projects that cannot agree on a version of `project`, whichever of their own wheels are taken."""
    if len(versions) == 1:
        return []
    accepted: dict[str, set[Version]] = {}
    for wheel in wheels:
        accepted.setdefault(wheel.project, set()).update(_meeting(_pins(wheel, project).get(project, []), versions))
    # A project that accepts none of the versions gets a finding of its own, so leave it out here.
    choosy = {name: its for name, its in accepted.items() if its and its != versions}
    return [] if versions.intersection(*choosy.values()) else sorted(choosy)


def applies(requirement: Requirement, info: DistInfo) -> bool:
    """Judges a marker for the system that the wheel's tags name, with no extra asked for."""
    environment = {"extra": ""}
    for tag in sorted(info.tags, key=str):
        if tag.abi.startswith("cp3") and (python := re.fullmatch(r"cp3(\d{1,3})", tag.interpreter)):
            environment |= {"python_version": f"3.{python[1]}", "python_full_version": f"3.{python[1]}.0"}
        if linux := re.search(r"linux.*?_([a-z]\w*)$", tag.platform):
            environment |= {"sys_platform": "linux", "platform_system": "Linux", "platform_machine": linux[1]}
        elif tag.platform == "win_amd64":
            environment |= {"sys_platform": "win32", "platform_system": "Windows", "platform_machine": "AMD64"}
    try:
        return not requirement.marker or requirement.marker.evaluate(environment)
    except (UndefinedComparison, UndefinedEnvironmentName, ValueError, KeyError, RecursionError):
        return True
