"""Checks a tree's build requirements for the recipes that turn off the back end's check, which wants CMake's wheel."""

from pathlib import Path

from packaging.utils import canonicalize_name

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.records import read_code
from rocm_wheels.recipes.plan import Project
from rocm_wheels.stacks.build_requirements import stated_requirements


def check_versions(project: Project, name: str, folder: Path = Path()) -> None:
    """Refuses a package of the wrong version, which can fail late and obscurely. A missing one fails at its import."""
    for requirement in stated_requirements(read_code(project.source / folder / "pyproject.toml"), name):
        wheel = project.wheels.get(canonicalize_name(requirement.name))
        if wheel and not requirement.marker and not requirement.specifier.contains(wheel.version, prereleases=True):
            raise UserError(
                f"the build of {name} requires {requirement}, and has {requirement.name} {wheel.version}. Lock a "
                f"revision with that requirement, by `rocm-wheels lock --source {name}=REF`, or name a list of your "
                "own with `rocm.family_requirements(build = ...)`."
            )
