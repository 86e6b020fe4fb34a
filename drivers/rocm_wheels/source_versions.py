"""Finds the version that a source tree of PyTorch's family states."""

import re
from collections.abc import Callable


def stated_version(name: str, read: Callable[[str], str]) -> tuple[str, str]:
    """Returns the file that should state it, and the version or nothing. `read` gives nothing for a missing file."""
    if name == "triton":
        file = "python/triton/__init__.py"
        return file, next(iter(re.findall(r"""^__version__ = ["'](.+?)["']""", read(file), re.M)), "")
    if name == "aotriton":
        file = "CMakeLists.txt"
        parts = dict(re.findall(r"^\s*set\(AOTRITON_VERSION_(MAJOR|MINOR|PATCH)_INT\s+(\d+)", read(file), re.M))
        return file, ".".join(parts[part] for part in ("MAJOR", "MINOR", "PATCH") if part in parts)
    return "version.txt", next(iter(read("version.txt").split()), "")
