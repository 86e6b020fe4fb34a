"""Which wheels can be installed together. A folder may hold sets for several Pythons and systems."""

import functools
import re

from packaging.tags import Tag

_LINUX = re.compile(r"(?:many|musl)?linux(?:\d+|_\d+_\d+)?_(\w+)")
_PYTHON = re.compile(r"cp3(\d{1,3})")
_OLD_NAMES = {"manylinux1": "manylinux_2_5", "manylinux2010": "manylinux_2_12", "manylinux2014": "manylinux_2_17"}


def without_alias(platform: str) -> str:
    """Spells manylinux2014 and its like as PEP 600 does."""
    old_name, _, rest = platform.partition("_")
    return f"{_OLD_NAMES[old_name]}_{rest}" if old_name in _OLD_NAMES else platform


def architecture_of(platform: str) -> str:
    """Returns nothing for a platform that is neither Linux nor Windows."""
    if linux := _LINUX.fullmatch(platform):
        return linux[1]
    return platform.removeprefix("win_") if platform.startswith("win") else ""


@functools.cache
def go_together(a: frozenset[Tag], b: frozenset[Tag]) -> bool:
    """Tells whether two wheels share a system and a Python. Invalid tags are reported elsewhere, and pass here."""
    if not a or not b:
        return True
    return any(_share_a_system(x, y) for x in {it.platform for it in a} for y in {it.platform for it in b}) and any(
        _admits(x, y) or _admits(y, x) for x in _pythons(a) for y in _pythons(b)
    )


def _pythons(tags: frozenset[Tag]) -> set[Tag]:
    return {Tag(tag.interpreter, tag.abi, "any") for tag in tags}


def _share_a_system(a: str, b: str) -> bool:
    if _LINUX.fullmatch(a) and _LINUX.fullmatch(b):
        return architecture_of(a) == architecture_of(b) and {a[:4], b[:4]} != {"many", "musl"}
    return a == b or "any" in (a, b) or a[:6] == b[:6] == "macosx"


def _admits(wide: Tag, narrow: Tag) -> bool:
    if wide.abi == "none":
        return wide.interpreter.startswith("py") or wide.interpreter == narrow.interpreter
    oldest, python = _PYTHON.fullmatch(wide.interpreter), _PYTHON.fullmatch(narrow.interpreter)
    if wide.abi == "abi3" and oldest and python:
        return int(oldest[1]) <= int(python[1]) and not narrow.abi.endswith("t")
    return wide == narrow
