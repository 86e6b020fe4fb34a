"""Finds the files that make up a checkout."""

import itertools
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from rocm_wheels.errors import UserError

MAX_FILES = 1_000_000
MAX_DEPTH = 100

_LEFT_OUT = (".git", "__pycache__")


def is_git(folder: Path) -> bool:
    return (folder / ".git").exists() and shutil.which("git") is not None


def git(folder: Path, *arguments: str, may_fail: bool = False) -> str:
    # Without --no-optional-locks, git refreshes the checkout's index as it reads it.
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-C", str(folder), *arguments]
    # In a git hook, these name another repository.
    foreign = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
    environment = {name: value for name, value in os.environ.items() if name not in foreign}
    result = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if result.returncode and not may_fail:
        raise UserError(f"git cannot read {folder}: {result.stderr.decode(errors='replace').strip()}")
    return "" if result.returncode else os.fsdecode(result.stdout)


def stays_inside(link: Path, top: Path) -> bool:
    target = link.readlink()
    lexical = Path(os.path.normpath(link.parent / target))
    is_inside = lexical.is_relative_to(top) and Path(os.path.realpath(link)).is_relative_to(top)
    return is_inside and not target.is_absolute()


def list_files(top: Path) -> list[Path]:
    """Returns the files and the inner links, but for what git ignores. Links that lead outside are followed."""
    files = list(itertools.islice(_files(top, top), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise UserError(f"{top} holds over {MAX_FILES} files. Is it the right folder?")
    if not files:
        raise UserError(f"{top} is empty. Name the top of the project's source.")
    return sorted(set(files))


def _files(folder: Path, top: Path) -> Iterator[Path]:
    if len(folder.parts) - len(top.parts) > MAX_DEPTH:
        raise UserError(f"{folder} lies over {MAX_DEPTH} folders deep. Remove it, or have git ignore it.")
    if is_git(folder):
        names = git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")[:-1]
    else:
        names = os.listdir(folder)
    for path in (folder / name for name in names):
        if path.name in _LEFT_OUT or (path.name.startswith("bazel-") and path.is_symlink()):
            continue
        if (path.is_symlink() and stays_inside(path, top)) or path.is_file():
            yield path
        elif path.is_dir() and not folder.resolve().is_relative_to(path.resolve()):
            yield from _files(path, top)
