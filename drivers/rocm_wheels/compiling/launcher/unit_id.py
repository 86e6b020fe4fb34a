"""Chooses the compilation unit ID (-cuid) that clang puts in a HIP object's symbols, and that all its passes share.

clang's default is a hash of all arguments, so it would change with the GPU list and with the Python version.
"""

import hashlib
import json
import os
import re

from rocm_wheels.compiling.launcher.arguments import find_output, find_source, find_sources
from rocm_wheels.compiling.launcher.process import SCRATCH, first_to_reach
from rocm_wheels.compiling.launcher.settings import Settings


def place_of(settings: Settings, source: str, output: str) -> str:
    """Returns a digest of a compile's folder, source and output that does not depend on the Python version."""
    place = [os.getcwd(), source, output]
    if settings["python_version"]:
        # Replace only this build's own version, and with a NUL, which no path holds, so that no two paths collide.
        major, minor = settings["python_version"].split(".")
        place = [re.sub(rf"(cpython-|cp|python){major}(\.?){minor}(?!\d)", "\\1\0\\2", path) for path in place]
    return _digest(place)


def with_unit_id(settings: Settings, arguments: list[str]) -> list[str]:
    if len(find_sources(arguments)) != 1 or any(flag.startswith(("-cuid=", "-fuse-cuid=")) for flag in arguments):
        return arguments
    source = find_source(arguments)
    place = place_of(settings, source, find_output(arguments))
    call = _digest([os.path.realpath(source), arguments])
    # A build may move an object away and compile to the same path with other flags. Each such call needs its own ID.
    os.makedirs(SCRATCH, exist_ok=True)
    with first_to_reach(f"{SCRATCH}/{place}.calls") as file:
        if call not in (calls := file.read().split()):
            calls.append(call)
            file.write(f"{call}\n")
    return [*arguments, f"-cuid={_digest([place, calls.index(call)])}"]


def _digest(parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]
