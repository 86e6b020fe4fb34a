"""Reads what a tree of torch or a companion package says that it needs, for Bazel to check before anything compiles.

A need is a name alone, or with a limit, as in `setuptools < 82`. rules_rocm/private/needs.bzl judges them.
"""

import re
import tomllib
from collections.abc import Callable, Iterator

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from rocm_wheels.base.errors import UserError
from rocm_wheels.stacks.build_requirements import stated_requirements

AOTRITONS_TRITON = "third_party/triton"

# This is how torch's CMakeLists.txt asks for a compiler that has its C++ standard.
_OLDEST_COMPILER = re.compile(r"\b(GCC|Clang)-(\d+(?:\.\d+)*) or newer is required")
_LOOSENED = {">": ">=", "===": "=="}


def pyproject_of(name: str, read: Callable[[str], str]) -> str:
    """Returns that file's text. Up to 3.3, Triton's project lies in python/."""
    return read("python/pyproject.toml" if name == "triton" and read("python/setup.py") else "pyproject.toml")


def stated_needs(name: str, read: Callable[[str], str]) -> list[str]:
    """`read` gives a file's text, or nothing if it is missing. A requirement that has a marker is left to the build."""
    pyproject = pyproject_of(name, read)
    needs = []
    for requirement in stated_requirements(pyproject, name, with_torch=True):
        if not requirement.marker:
            project = canonicalize_name(requirement.name)
            needs += [f"{project} {limit}" for limit in _limits(requirement.specifier)] or [project]
    needs += [f"Python {limit}" for limit in _limits(_pythons(pyproject, name))]
    if name == "pytorch":
        needs += [f"{compiler} >= {oldest}" for compiler, oldest in _OLDEST_COMPILER.findall(read("CMakeLists.txt"))]
    return needs


def _pythons(pyproject: str, name: str) -> SpecifierSet:
    try:
        return SpecifierSet(tomllib.loads(pyproject).get("project", {}).get("requires-python", ""))
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(
            f"cannot read requires-python in the pyproject.toml of {name}: {error}. "
            "Correct it, or use another revision."
        ) from error


def _limits(specifiers: SpecifierSet) -> Iterator[str]:
    """Only a version's leading numbers are compared, so a limit that needs more is loosened or left out."""
    for specifier in sorted(specifiers, key=str):
        operator, version = specifier.operator, specifier.version
        if operator == "!=" or not (found := re.fullmatch(r"(\d+(?:\.\d+)*)(?![\d!])(.*)", version)):
            continue
        numbers = found[1].split(".")
        if operator == "~=" or found[2] == ".*":
            *kept, last = numbers[:-1] if operator == "~=" else numbers
            yield from (f">= {found[1]}", f"< {'.'.join([*kept, str(int(last) + 1)])}")
        else:
            operator = "<=" if operator == "<" and found[2] else _LOOSENED.get(operator, operator)
            yield f"{operator} {found[1]}"
