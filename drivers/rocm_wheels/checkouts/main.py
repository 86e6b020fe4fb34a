"""Answers repositories/sources.bzl in JSON.

usage: main probe CHECKOUT               prints a digest that follows every change
       main snapshot CHECKOUT NAME TAR   writes the archive, and prints the attributes of source_facts
"""

import hashlib
import json
import os
import sys
import tarfile
from pathlib import Path

from rocm_wheels.checkouts.listing import git, is_git, list_files, stays_inside
from rocm_wheels.errors import UserError, report_failures
from rocm_wheels.file_status import status_of
from rocm_wheels.source_versions import stated_obstacle, stated_version

# These all keep their version in version.txt, so it takes a package's folder to tell them apart.
_PACKAGES = {"apex": "apex", "audio": "torchaudio", "pytorch": "torch", "vision": "torchvision"}


def probe(top: Path) -> str:
    marks = [_commit(top)]
    for file in list_files(top):
        is_link = file.is_symlink() and stays_inside(file, top)
        marks += [str(file), str(file.readlink()) if is_link else status_of(file)]
    return hashlib.sha256(json.dumps(marks).encode()).hexdigest()


def _commit(top: Path) -> str:
    return git(top, "rev-parse", "--verify", "--quiet", "HEAD", may_fail=True).strip() if is_git(top) else ""


def snapshot(top: Path, name: str, archive: Path) -> dict[str, str | bool]:
    facts = _facts(top, name)
    with tarfile.open(archive, "w") as tar:
        for file in list_files(top):
            member = tarfile.TarInfo(f"{name}/{file.relative_to(top)}")
            if file.is_symlink() and stays_inside(file, top):
                member.type, member.linkname = tarfile.SYMTYPE, str(file.readlink())
                tar.addfile(member)
                continue
            with file.open("rb") as content:
                status = os.fstat(content.fileno())
                member.size, member.mode = status.st_size, 0o755 if status.st_mode & 0o100 else 0o644
                tar.addfile(member, content)
    return facts


def _facts(top: Path, name: str) -> dict[str, str | bool]:
    def read(file: str) -> str:
        return (top / file).read_text(encoding="utf-8-sig", errors="replace") if (top / file).is_file() else ""

    file, version = stated_version(name, read)
    if not version:
        raise UserError(f"{top / file} is missing or states no version. Name the top of a checkout of {name}.")
    if (package := _PACKAGES.get(name)) and not any((top / parent / package).is_dir() for parent in (".", "src")):
        raise UserError(f"{top} has no folder {package}. Name the top of a checkout of {name}.")
    commit = _commit(top)
    dirty = bool(commit and git(top, "status", "--porcelain"))
    state = f"at {commit}, {'with' if dirty else 'without'} local changes" if commit else "outside git"
    return {
        "commit": commit,
        "description": f"source: the checkout {top.name}, {state}",
        "dirty": dirty,
        "kind": "debian" if name == "pytorch" and (top / "debian/patches/series").is_file() else "upstream",
        "origin": f"a checkout {state}",
        "project": name,
        "version": version,
        **stated_obstacle(name, read),
    }


def main() -> None:
    match sys.argv[1:]:
        case ["probe", top]:
            print(json.dumps(probe(Path(top))))
        case ["snapshot", top, name, archive]:
            print(json.dumps(snapshot(Path(top), name, Path(archive)), ensure_ascii=False))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    sys.exit(report_failures(main))
