"""Tells which files of a user's folder are the project's source, and packs them."""

import os
import re
import shutil
import tarfile
from collections.abc import Collection, Mapping
from pathlib import Path

from rocm_wheels.stacks.checkouts.listing import git, list_files

# A folder with one of these holds a virtual environment or a build, and no source.
_MARKS_OF_OUTPUT = ("CMakeCache.txt", "pyvenv.cfg", "conda-meta/history", "meson-info/meson-info.json")
# setuptools would put what an earlier build left there into the wheel.
_LEFT_BY_SETUPTOOLS = re.compile(r"build/(lib|(lib|temp|bdist)\.[^/]*)/|(.*/)?[^/]*\.egg-info/")


def ask_git(folder: Path, *arguments: str) -> str:
    """Returns nothing if the folder is in no repository, or there is no git."""
    return git(folder, *arguments, may_fail=True) if shutil.which("git") else ""


def ignored_by_git(folder: Path) -> list[str]:
    """Returns files, and folders with a slash at the end. A folder that is itself ignored is nobody's to judge."""
    names = ask_git(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory").split("\0")
    return [] if any(map(re.compile(r"\.\.?/").match, names)) else names[:-1]


def project_files(folder: Path, left_out: Collection[Path]) -> dict[str, os.stat_result | str]:
    """Returns a folder's files without what git ignores, virtual environments and the output of other builds."""
    files = list_files(folder)
    marked = (name.removesuffix(mark) for name in files for mark in _MARKS_OF_OUTPUT if name.endswith(f"/{mark}"))
    named = (f"{path.relative_to(folder).as_posix()}/" for path in left_out if folder in path.parents)
    starts = (*marked, *named, *(f"{name.rstrip('/')}/" for name in ignored_by_git(folder)))
    return {
        name: it
        for name, it in files.items()
        if not f"{name}/".startswith(starts) and not _LEFT_BY_SETUPTOOLS.match(name)
    }


def pack_folder(folder: Path, files: Mapping[str, os.stat_result | str], archive: Path) -> None:
    with tarfile.open(archive, "w") as tar:
        for name, entry in files.items():
            member = tarfile.TarInfo(f"source/{name}")
            if isinstance(entry, str):
                member.type, member.linkname = tarfile.SYMTYPE, entry
                tar.addfile(member)
                continue
            member.size, member.mode = entry.st_size, 0o755 if entry.st_mode & 0o100 else 0o644
            with (folder / name).open("rb") as file:
                tar.addfile(member, file)
