"""Finds the files that make up a checkout."""

import itertools
import os
import re
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.processes import run

MAX_FILES = 1_000_000
MAX_DEPTH = 100

_LEFT_OUT = (".git", "__pycache__")
# Vim's and Emacs's temporary files, whose removal would discard a kept tree. In git, .gitignore decides instead.
_OF_AN_EDITOR = re.compile(r"\..+\.sw[m-p]|\.#.+|#.+#|.+~")
# A git hook that runs Bazel has these set for its own repository, so they must not reach our git.
_REPOSITORY_VARIABLES = re.compile(r"GIT_(DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|NAMESPACE|\w*OBJECT_DIRECTOR\w+)")

# A file's status, or the target of a link that stays inside the checkout.
Entry = os.stat_result | str


def is_git(folder: Path) -> bool:
    return (folder / ".git").exists() and shutil.which("git") is not None


def git_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not _REPOSITORY_VARIABLES.fullmatch(name)}


def git(folder: Path, *arguments: str, may_fail: bool = False) -> str:
    # Without --no-optional-locks, git refreshes the checkout's index as it reads it.
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-C", str(folder), *arguments]
    result = run(command, environment=git_environment())
    if result.status and not may_fail:
        raise UserError(f"git cannot read {folder}: {result.errors.strip()}")
    return "" if result.status else result.output


def _stays_inside(link: Path, top: Path) -> bool:
    target = link.readlink()
    lexical = Path(os.path.normpath(link.parent / target))
    is_inside = lexical.is_relative_to(top) and Path(os.path.realpath(link)).is_relative_to(top)
    return is_inside and not target.is_absolute()


def list_files(top: Path) -> dict[str, Entry]:
    """Returns the files and internal links, sorted, without those that git ignores. External links are followed."""
    files = dict(itertools.islice(_files("", top), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise UserError(f"{top} holds over {MAX_FILES} files. Is it the right folder?")
    if not files:
        raise UserError(f"{top} is empty. Name the top of the project's source.")
    return {name: files[name] for name in sorted(files)}


def _files(prefix: str, top: Path) -> Iterator[tuple[str, Entry]]:
    """This runs on every Bazel command, so for speed a plain file costs one system call and no Path object."""
    folder = top / prefix
    if prefix.count("/") > MAX_DEPTH:
        raise UserError(f"{folder} lies over {MAX_DEPTH} folders deep. Remove it, or have git ignore it.")
    if is_git(folder):
        names = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")[:-1]
    else:
        names = list(itertools.filterfalse(_OF_AN_EDITOR.fullmatch, os.listdir(folder)))
    base = f"{top}/"
    for name in (prefix + name.rstrip("/") for name in names):
        last = name.rpartition("/")[2]
        if last in _LEFT_OUT:
            continue
        try:
            status = os.lstat(base + name)
        except (FileNotFoundError, NotADirectoryError):
            continue
        if stat.S_ISLNK(status.st_mode):
            if last.startswith("bazel-"):
                continue
            if _stays_inside(top / name, top):
                yield name, os.readlink(base + name)
                continue
            if not os.path.exists(base + name):
                continue
            status = os.stat(base + name)
        if stat.S_ISREG(status.st_mode):
            yield name, status
        elif stat.S_ISDIR(status.st_mode) and not folder.resolve().is_relative_to((top / name).resolve()):
            yield from _files(f"{name}/", top)
