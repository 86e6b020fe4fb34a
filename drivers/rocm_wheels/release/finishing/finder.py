"""Writes a library that only makes the loader find other libraries.

A file has either a DT_RPATH, which comes before LD_LIBRARY_PATH, or a DT_RUNPATH, which comes after it. One that needs
the first for the wheel's libraries leaves it to such a finder, with the second, to ask for ROCm's.
"""

import hashlib
from collections.abc import Sequence

from rocm_wheels.release.finishing.codeless import codeless_library


def finder_name(needed: Sequence[str], runpath: Sequence[str]) -> str:
    """The loader takes libraries of one name for the same, so the name follows from the content."""
    return f"libfind_rocm-{hashlib.sha256(' '.join([*needed, *runpath]).encode()).hexdigest()[:8]}.so"


def finder_content(needed: Sequence[str], runpath: Sequence[str]) -> bytes:
    return codeless_library(finder_name(needed, runpath), needed, runpath)
