"""Works out from git's tags the version of a project that would ask git itself. Its build sees no repository."""

import re
from collections.abc import Iterable
from pathlib import Path

from packaging.version import InvalidVersion, Version

from rocm_wheels.cli.declaring.folders import ask_git

_DESCRIPTION = re.compile(r"(?:(.*)-(\d+)-g)?([0-9a-f]+)(-dirty)?")
# As for setuptools-scm, a tag may start with the project's name.
_BEFORE_THE_VERSION = re.compile(r"^[\w/-]*?[-/](?=v?\d+\.)")


def version_of_commit(commit: str, tags: Iterable[str]) -> str:
    return str(max(filter(None, map(_version_of_tag, tags)), default=f"0+g{commit[:9]}"))


def version_of_folder(folder: Path) -> str:
    """Only an unchanged tree at a tag gets that tag's plain version."""
    text = ask_git(folder, "describe", "--tags", "--long", "--always", "--dirty", "--match=*[0-9]*")
    if not (found := _DESCRIPTION.fullmatch(text.strip())):
        return ""
    tag, distance, commit, dirty = found.groups("")
    version = _version_of_tag(tag)
    if version and distance == "0" and not dirty:
        return str(version)
    start = f"{version.public}+{distance}." if version else "0+"
    return f"{start}g{commit}" + ".dirty" * bool(dirty)


def _version_of_tag(tag: str) -> Version | None:
    try:
        return Version(_BEFORE_THE_VERSION.sub("", tag))
    except InvalidVersion:
        return None
