"""Works out which files and folders an install must remove from an environment, and which it must add."""

import functools
import os
import stat
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.release.installing.environment import Environment
from rocm_wheels.release.installing.journal import Changes
from rocm_wheels.release.installing.projects import Project
from rocm_wheels.release.installing.staging import Stage


def plan_changes(environment: Environment, stage: Stage, old: Sequence[Project], others: Sequence[Project]) -> Changes:
    """Plans to remove the projects in `old` and to add the staged files. The projects in `others` keep theirs."""
    holds = functools.cache(environment.holds)
    removed = {file for project in old for file in project.files(environment.python)} - stage.owners.keys()
    for project, file in _files_among(others, removed | stage.waiting.keys(), environment.sites):
        if file in stage.waiting and os.path.lexists(file):
            raise UserError(
                f"{stage.owners[file][0]} would overwrite {printable(file)}, which belongs to "
                f"{printable(str(project))}. Uninstall that project, or leave out --keep-old if you gave it."
            )
        removed.discard(file)
    removed |= stage.waiting.keys()
    removed |= _stale_bytecode(removed) - stage.owners.keys()
    removed = {path for path in removed if holds(os.path.dirname(path)) and _is_file_or_link(path)}

    roots = _with_parents([environment.prefix, *environment.schemes.values()])
    needed = _with_parents(map(os.path.dirname, stage.owners))
    emptied = _emptied(removed, roots | needed)
    for folder in sorted(needed - roots):
        if os.path.islink(folder) and not holds(folder):
            raise UserError(f"{printable(folder)} is a link, and may lead to your own work. Remove the link.")
    created = sorted(folder for folder in needed if folder in removed or not os.path.isdir(folder))
    for path in (*created, *stage.waiting):
        if path not in removed and path not in emptied and os.path.lexists(path):
            raise UserError(f"{printable(path)} is in the way of the new wheels, and is not theirs. Move it away.")
    modes = {folder: stat.S_IMODE(os.stat(folder).st_mode) for folder in sorted(emptied, reverse=True)}
    return Changes(removed=sorted(removed), emptied=modes, created=created, added=stage.waiting)


def _is_file_or_link(path: str) -> bool:
    try:
        return not stat.S_ISDIR(os.lstat(path).st_mode)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return False


def _with_parents(folders: Iterable[str]) -> set[str]:
    return {str(path) for folder in set(folders) for path in (folder, *Path(folder).parents)}


def _files_among(
    projects: Sequence[Project], files: Collection[str], sites: Sequence[str]
) -> list[tuple[Project, str]]:
    if not files:
        return []
    # For speed, look only at the RECORD lines that start with one of these files' top folders.
    tops = {file[len(site) + 1 :].partition("/")[0] for site in sites for file in files if file.startswith(f"{site}/")}
    starts = (*tops, ".", "/")
    return [(project, file) for project in projects for file in project.listed_files(starts) if file in files]


def _stale_bytecode(changed: Collection[str]) -> set[str]:
    """Returns the .pyc files to delete. Python would trust one whose new source has the same size and mtime."""
    stale = set()
    for folder in {os.path.dirname(path) for path in changed if path.endswith(".py")}:
        cache = f"{folder}/__pycache__"
        for name in os.listdir(cache) if os.path.isdir(cache) else []:
            source = f"{folder}/{name.partition('.')[0]}.py"
            if source in changed or not os.path.exists(source):
                stale.add(f"{cache}/{name}")
    return stale


def _emptied(removed: Collection[str], kept: Collection[str]) -> set[str]:
    """Returns the folders that become empty. They must go, or they would still import as namespace packages."""
    emptied: set[str] = set()

    @functools.cache
    def contents(folder: str) -> list[str] | None:
        """Returns the folder and those below it, if no file stays in them."""
        if folder in kept or _is_file_or_link(folder):
            return None
        found = [folder]
        for path in (f"{folder}/{name}" for name in os.listdir(folder)):
            if path not in removed:
                if (below := contents(path)) is None:
                    return None
                found += below
        return found

    for folder in _with_parents(map(os.path.dirname, removed)):
        emptied.update(contents(folder) or [])
    return emptied
