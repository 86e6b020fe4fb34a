"""Reads what a source tree's pyproject.toml says that its build requires."""

import tomllib

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from rocm_wheels.base.errors import UserError

# The build environment has these programs.
_SUPPLIED = ("cmake", "ninja")


def stated_requirements(pyproject: str, project: str, *, with_torch: bool = False) -> list[Requirement]:
    """Takes the file's text, which may be empty. torch is usually left out, since it is built here."""
    try:
        stated = [Requirement(it) for it in tomllib.loads(pyproject).get("build-system", {}).get("requires", [])]
    except (ValueError, TypeError, AttributeError) as error:
        reason = str(error).partition("\n")[0]
        raise UserError(
            f"cannot read build-system.requires in the pyproject.toml of {project}: {reason}. "
            "Correct it, or use another revision."
        ) from error
    left_out = _SUPPLIED if with_torch else (*_SUPPLIED, "torch")
    return [it for it in stated if canonicalize_name(it.name) not in left_out]
