"""Replaces an environment's old projects with new wheels."""

import contextlib
import errno
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.utils import canonicalize_name

from rocm_wheels.base.errors import UserError
from rocm_wheels.release.installing.advice import advise
from rocm_wheels.release.installing.changes import plan_changes
from rocm_wheels.release.installing.environment import describe
from rocm_wheels.release.installing.journal import transaction
from rocm_wheels.release.installing.projects import projects_in
from rocm_wheels.release.installing.staging import Stage
from rocm_wheels.release.installing.wheels import Settings, open_wheels


@dataclass(frozen=True)
class InstallRequest:
    # .whl files, or folders that hold them.
    wheels: Sequence[Path]
    # Patterns for the names of further projects to uninstall.
    replaces: Sequence[str]
    settings: Settings


def install(request: InstallRequest, prefix: Path, keep_old: bool) -> list[str]:
    """Returns the lines of a report."""
    patterns = list(map(canonicalize_name, request.replaces))
    with transaction(prefix) as current, contextlib.ExitStack() as cleanup:
        environment = describe(prefix)
        wheels = open_wheels(request.wheels, cleanup)
        for wheel in wheels:
            wheel.check_suits(environment, request.settings)
        names = {wheel.project for wheel in wheels}
        present = [project for site in environment.sites for project in projects_in(site)]
        matched = [p for p in present if p.name not in names and any(fnmatchcase(p.name, each) for each in patterns)]
        dropped = [] if keep_old else matched
        old = dropped + [project for project in present if project.name in names]
        try:
            stage = Stage(current.begin())
            changed = [wheel for wheel in wheels if stage.add_wheel(wheel, environment)]
            changes = plan_changes(environment, stage, old, [project for project in present if project not in old])
            current.commit(changes)
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            way_out = "Free some space: the old and the new files must fit together" if is_full else "Mend that"
            raise UserError(f"cannot install into {prefix}, which stays as it was: {error}. {way_out}.") from error

        lines = [f"{'Kept' if keep_old else 'Removed'} {project}" for project in matched]
        for wheel in wheels:
            was = [p.version for p in old if p.name == wheel.project and p.version not in ("", str(wheel.version))]
            verb = "Installed" if wheel in changed else "Already installed:"
            lines.append(f"{verb} {wheel}" + (f" in place of {', '.join(was)}" if was else ""))
        if any(path.endswith(".pth") for path in (*changes.removed, *changes.added)):
            environment = describe(prefix)
        return [*lines, *advise(environment, names, {project.name for project in dropped})]
