"""Reads the version of a source tree of torch or a companion package, and anything that would keep it from building."""

import re
from collections.abc import Callable
from pathlib import Path

from rocm_wheels.base.records import read_code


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


def stated_obstacle(name: str, read: Callable[[str], str]) -> dict[str, str]:
    """Returns {"obstacle": TEXT} if the source cannot be built, else {}. Messages put TEXT after the source's name."""

    def pins(file: str) -> bool:
        return name == "aotriton" and bool(re.search(r"^\s*[^#\s]", read(f"third_party/{file}"), re.M))

    if pins("flydsl-llvm.txt"):
        return {"obstacle": "needs FlyDSL built against an LLVM of its own, which rules_rocm does not build"}
    if pins("flydsl-compiler.txt"):
        return {"obstacle": "needs the FlyDSL wheel, which rules_rocm does not lock"}
    return {}


def text_reader(top: Path) -> Callable[[str], str]:
    """Returns a `read` for a tree in a folder."""
    return lambda file: read_code(top / file)
