"""Writes a "finder": a library with no code, whose only job is to make the loader find ROCm's libraries.

A file has either a DT_RPATH, which is searched before LD_LIBRARY_PATH, or a DT_RUNPATH, which is searched after it. The
wheel's own libraries need the first, and ROCm's need the second so that the user can choose a ROCm. A file that needs
both keeps a DT_RPATH, and reaches ROCm through a finder that has a DT_RUNPATH.
"""

import hashlib
from collections.abc import Sequence

from rocm_wheels.release.finishing.codeless import codeless_library
from rocm_wheels.wheel.supplied import FINDER_PREFIX


def finder_name(needed: Sequence[str], runpath: Sequence[str]) -> str:
    """The name includes a hash of the content, since the loader treats libraries of one name as the same."""
    return f"{FINDER_PREFIX}{hashlib.sha256(' '.join([*needed, *runpath]).encode()).hexdigest()[:8]}.so"


def finder_content(needed: Sequence[str], runpath: Sequence[str]) -> bytes:
    return codeless_library(finder_name(needed, runpath), needed, runpath)
