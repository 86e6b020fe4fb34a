"""Says what an environment still needs after an install. Nothing here changes it."""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from rocm_wheels.release.installing.environment import Environment
from rocm_wheels.release.installing.projects import Project, projects_in


def advise(environment: Environment, installed: Collection[str], removed: Collection[str]) -> Iterator[str]:
    """Yields warnings and pip commands for the user, given the projects that were installed and removed."""
    found = [project for folder in dict.fromkeys(environment.search_path) for project in projects_in(folder)]
    # Of two copies, Python takes the first.
    visible = {project.name: project for project in reversed(found)}
    for name, project in sorted(visible.items()):
        if (name in installed or name in removed) and str(project.entry.parent) not in environment.sites:
            yield f"warning: Python will import {project} from {project.entry.parent}, outside the environment."
        for requirement in _requirements(project, "", environment.markers) if name not in installed else []:
            needed = canonicalize_name(requirement.name)
            if (needed in installed or needed in removed) and not _is_met(requirement, visible):
                yield f"warning: {project} requires {requirement}, {_state(requirement, visible)}."

    unmet = _unmet(installed, visible, environment.markers)
    for project, requirement in unmet:
        yield f"{project.name} requires {requirement}, {_state(requirement, visible)}."
    wanted = [requirement for _, requirement in unmet if canonicalize_name(requirement.name) not in installed]
    yield from _commands(wanted, environment.python, has_pip="pip" in visible)


def _requirements(project: Project, extra: str, markers: Mapping[str, str]) -> Iterator[Requirement]:
    for text in project.requirements:
        # Most requirements belong to extras and parsing is slow, so skip those by their text.
        if not extra and "extra ==" in text and " or " not in text:
            continue
        try:
            requirement = Requirement(text)
            if requirement.marker and not requirement.marker.evaluate({**markers, "extra": extra}):
                continue
        except (InvalidRequirement, InvalidVersion, UndefinedComparison, UndefinedEnvironmentName):
            continue
        requirement.marker = None
        yield requirement


def _is_met(requirement: Requirement, visible: Mapping[str, Project]) -> bool:
    project = visible.get(canonicalize_name(requirement.name))
    try:
        return project is not None and requirement.specifier.contains(project.version, prereleases=True)
    except InvalidVersion:
        return not requirement.specifier


def _state(requirement: Requirement, visible: Mapping[str, Project]) -> str:
    project = visible.get(canonicalize_name(requirement.name))
    return f"and the environment has {project.version}" if project else "which is missing"


def _unmet(
    names: Collection[str], visible: Mapping[str, Project], markers: Mapping[str, str]
) -> list[tuple[Project, Requirement]]:
    """Follows extras too: `rocm[libraries]` is not met by `rocm` alone."""
    ahead = [(name, "") for name in sorted(names) if name in visible]
    unmet = {}
    for name, extra in ahead:
        for requirement in _requirements(visible[name], extra, markers):
            if not _is_met(requirement, visible):
                unmet[name, str(requirement)] = (visible[name], requirement)
                continue
            further = [(canonicalize_name(requirement.name), extra) for extra in sorted(requirement.extras)]
            ahead += [item for item in further if item not in ahead]
    return list(unmet.values())


def _commands(wanted: Sequence[Requirement], python: str, has_pip: bool) -> Iterator[str]:
    pip = [python, "-m", "pip", "install"] if has_pip else ["uv", "pip", "install", "--python", python]
    # PyPI's projects of these names are not AMD's SDK.
    of_amd = {str(item) for item in wanted if f"{canonicalize_name(item.name)}-".startswith(("rocm-", "amd-torch"))}
    if others := set(map(str, wanted)) - of_amd:
        yield "To add them:"
        yield "  " + shlex.join([*pip, *sorted(others)])
    if of_amd:
        yield "To add AMD's packages, with the URL of AMD's index:"
        yield "  " + shlex.join([*pip, "--index-url", "URL", *sorted(of_amd)])
