"""Precompiles headers with clang, unless they initialise a global variable when the program starts.

clang runs a precompiled header's initialisers in another order than the text's, so one could read a variable that is
not set yet. Its warning about them finds them all, at no cost.
"""

import os
import re

from rocm_wheels.compiling.launcher.facts import is_in_rootfs
from rocm_wheels.compiling.launcher.observer import Observation, observe
from rocm_wheels.compiling.launcher.settings import Settings

_REPORT = "-Wglobal-constructors"
# These would hide the warning, change its form, or fail on a warning that only -Wsystem-headers shows.
_IN_THE_WAY = r"-(w|Werror|Wno-(everything|global-constructors)|f(no-)?(diagnostics-|message-length|show-).*)"
_SILENCED = rb'diagnostic\s+ignored\s+"-W(everything|global-constructors)"'
_WARNING = rb"(?m)^(.*?)(?::\d+)+: warning: (.*)$"
_SYSTEM_HEADER = rb'\n# \d+ "([^\n]*)"(?: [12])? 3'


def precompile_without_initialisers(settings: Settings, command: list[str], text: bytes, output: str) -> Observation:
    """Runs `command`, and leaves no `output` if the headers have an initialiser. `text` is their preprocessed text."""
    seen = observe(settings, [*map(_lenient, command), _REPORT, "-Wsystem-headers", "-fno-caret-diagnostics"])
    if seen.outcome.status:
        return seen
    warnings: list[tuple[bytes, bytes]] = re.findall(_WARNING, seen.stderr)
    files = {os.fsdecode(file) for file, message in warnings if _REPORT.encode() in message}
    # The C++ library has one for its streams, and none that depends on another.
    if re.search(_SILENCED, text) or not all(is_in_rootfs(file) and "/include/c++/" in file for file in files):
        os.unlink(output)
    elif "-w" not in command and {file for file, _ in warnings} - {b"<built-in>", *re.findall(_SYSTEM_HEADER, text)}:
        # The project would have seen a warning, or failed on it, so it gets what its own flags give.
        os.unlink(output)
        return observe(settings, command)
    return seen._replace(stderr=b"")


def _lenient(flag: str) -> str:
    """Replaces a flag and never drops it, since it may be the value of -Xclang."""
    if re.fullmatch(_IN_THE_WAY, flag):
        return _REPORT
    return "-pedantic" if flag == "-pedantic-errors" else re.sub("^-Werror=", "-W", flag)
