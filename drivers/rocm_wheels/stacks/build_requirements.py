"""Reads what a source tree's pyproject.toml says that its build requires."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from rocm_wheels.base.errors import UserError

# The build environment has the two programs, and torch is built here.
_SUPPLIED = ("cmake", "ninja", "torch")
_ON_WINDOWS = {"os_name": "nt", "platform_machine": "AMD64", "platform_system": "Windows", "sys_platform": "win32"}
_ON_LINUX = {"os_name": "posix", "platform_machine": "x86_64", "platform_system": "Linux", "sys_platform": "linux"}


def stated_requirements(pyproject: str, project: str) -> list[Requirement]:
    """Takes the file's text, which may be empty."""
    try:
        stated = [Requirement(it) for it in tomllib.loads(pyproject).get("build-system", {}).get("requires", [])]
    except (ValueError, TypeError, AttributeError) as error:
        reason = str(error).partition("\n")[0]
        raise UserError(
            f"cannot read build-system.requires in the pyproject.toml of {project}: {reason}. "
            "Correct it, or use another revision."
        ) from error
    return [it for it in stated if canonicalize_name(it.name) not in _SUPPLIED]


def applies(requirement: Requirement, python: str, system: str) -> bool:
    version = python.removesuffix("t")
    markers = {"python_version": version, "python_full_version": f"{version}.0", "extra": ""}
    markers |= _ON_WINDOWS if system.lower() == "windows" else _ON_LINUX
    return not requirement.marker or requirement.marker.evaluate(markers)
