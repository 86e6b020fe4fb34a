"""Works out where the loader is to look for a file's libraries, once pip has installed the wheel."""

import posixpath
import re
from collections.abc import Collection, Iterable, Sequence

from rocm_wheels.release.finishing.amd_rocm import pip_folders
from rocm_wheels.wheel.metadata import SITE, installed_path
from rocm_wheels.wheel.supplied import SYSTEM_ROCM_FOLDER

_ORIGIN = re.compile(r"\$(ORIGIN|\{ORIGIN\})(?=/|$)")


def folder_of(member: str) -> str:
    """Returns where pip installs a member, as /PART/FOLDER. Scripts always go to `bin` in the data folder."""
    part, path = installed_path(member)
    return posixpath.dirname(posixpath.normpath(f"/{'data/bin' if part == 'scripts' else part}/{path}"))


def part_of(member: str) -> str:
    """Returns the install location, such as site-packages or data. Relative paths work only within one."""
    return folder_of(member).split("/")[1]


def expanded(entry: str, origin: str) -> str:
    """Returns a search path entry with $ORIGIN replaced by `origin`, or unexpanded if `origin` is empty."""
    match = _ORIGIN.match(entry)
    return posixpath.normpath(origin + entry[match.end() :] if match and origin else entry)


def relative_entries(entries: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(_ORIGIN.match, entries)))


def leading_to(suppliers: Iterable[str], member: str, entries: Sequence[str]) -> list[str]:
    """Returns a member's search path, extended with the entries that it needs to reach its `suppliers`."""
    here, entries = folder_of(member), list(entries)
    for wanted in map(folder_of, suppliers):
        if wanted not in (expanded(entry, here) for entry in entries):
            entries.append(_entry(posixpath.relpath(wanted, here)))
    return entries


def leads_to_amds_packages(entry: str) -> bool:
    return "/_rocm_sdk_" in entry


def rocm_search_path(
    sonames: Collection[str], member: str, entries: Sequence[str], *, origin: str, with_math: bool
) -> list[str]:
    """Returns the DT_RUNPATH with which a file in the folder `origin` finds ROCm for a member.

    It lists AMD's pip packages, then the member's own `entries`, since a project may know another place for ROCm, and
    then the system's ROCm.
    """
    to_site, to_member = (posixpath.relpath(folder, origin) for folder in (f"/{SITE}", folder_of(member)))
    in_site = pip_folders(sonames, with_math=with_math) if part_of(member) == SITE else []
    ours = [f"{to_site}/{folder}" for folder in in_site]
    reached = set(map(posixpath.normpath, ours))
    own = [path for entry in entries if (path := expanded(entry, to_member)) not in reached]
    return [*dict.fromkeys(map(_entry, [*ours, *own])), SYSTEM_ROCM_FOLDER]


def _entry(path: str) -> str:
    return f"$ORIGIN/{path.removeprefix('./')}".removesuffix("/.")
