"""Writes a locked source as tar files.

`git archive` would obey export-ignore and export-subst, and its bytes vary with git's version.
"""

import os
import stat
import tarfile
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import Any

from rocm_wheels.base.errors import UserError
from rocm_wheels.stacks.locking.git import Commit, open_commit

_PARALLEL_FETCHES = 4


def export_source(source: Mapping[str, Any], folder: Path) -> list[str]:
    """Returns the files' names: the project's, inside one top folder, and then each submodule's, at its path."""
    project = "".join(c for c in source["repository"].rpartition("/")[2] if c.isascii() and c.isalnum())
    top = f"{project}-{source['commit']}"
    parts = {f"{top}.tar": {**source, "path": top}}
    parts |= {f"submodule-{number}.tar": submodule for number, submodule in enumerate(source["submodules"], 1)}

    def export(name: str) -> str:
        with open_commit(parts[name]["repository"], parts[name]["commit"], blobs=True, scratch=folder) as commit:
            _write_tar(commit, parts[name]["path"], folder / name, is_submodule=name != f"{top}.tar")
        return name

    with ThreadPoolExecutor(_PARALLEL_FETCHES) as pool:
        return list(pool.map(export, parts))


def _stays_inside(link: PurePosixPath, target: str, folders: Collection[PurePosixPath]) -> bool:
    """Tells whether a link stays in the tree. `..` must follow a real folder: after a link, it could go anywhere."""
    place = link.parent
    for part in PurePosixPath(target).parts:
        if part.startswith("/") or (part == ".." and (place not in folders or not place.parts)):
            return False
        place = place.parent if part == ".." else place / part
    return True


def _write_tar(commit: Commit, prefix: str, output: Path, *, is_submodule: bool) -> None:
    """Leaves out the links that lead out of the whole source, which a build would refuse to unpack."""
    base = PurePosixPath(prefix if is_submodule else "")
    folders = {folder for path in commit.entries for folder in (base / path).parents}
    with commit.read_objects() as git, tarfile.open(output, "w", format=tarfile.GNU_FORMAT, encoding="utf-8") as tar:
        assert git.stdin
        assert git.stdout
        for entry in commit.entries.values():
            member = tarfile.TarInfo(f"{prefix}/{entry.path}")
            member.mode = 0o755 if entry.mode & stat.S_IXUSR or entry.is_submodule else 0o644
            if entry.is_submodule:
                member.type = tarfile.DIRTYPE
                tar.addfile(member)
                continue
            git.stdin.write(f"{entry.object}\n".encode())
            git.stdin.flush()
            header = git.stdout.readline().split()
            if len(header) != 3:
                raise UserError(f"git did not deliver {member.name} of the commit {commit.id}. Fetch again.")
            if stat.S_ISLNK(entry.mode):
                member.type, member.linkname = tarfile.SYMTYPE, os.fsdecode(git.stdout.read(int(header[2])))
                if _stays_inside(base / entry.path, member.linkname, folders):
                    tar.addfile(member)
            else:
                member.size = int(header[2])
                tar.addfile(member, git.stdout)
            git.stdout.read(1)
