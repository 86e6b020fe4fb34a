"""Finds, in the log of JAX's Bazel, the lines that say why it failed."""

import itertools
import re
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path

from rocm_wheels.base.errors import printable
from rocm_wheels.building.failure import where_to_look
from rocm_wheels.building.jax.inner_bazel.mirror import MIRROR, Shelf
from rocm_wheels.building.workspace import Workspace
from rocm_wheels.compiling.record import read_record

_EXCERPT_LINES = 12
# How much of a long line is kept. Bazel starts with the place, lists URLs and paths, and ends with the reason.
_LINE_START, _LINE_END = 150, 250
_MAX_MISSES = 5
# Exit statuses of a killed process: a shell reports SIGKILL as 137, and ccache reports any signal as 255.
_KILLED = {128 + signal.SIGKILL, 255}

# build.py can put this before each of Bazel's lines.
_STAMP = re.compile(r"^\d{4}-\d\d-\d\d [\d:,]+ - \w+ - ", re.M)
# build.py has Bazel print a failed action's command and variables, between the error and the action's output.
_COMMAND = re.compile(r"^ *\(cd .*?^# Execution platform: .*?$", re.M | re.S)
# Patterns for the line that states the error, the most informative first.
_ERRORS = (
    re.compile(r"^\S+:\d+(:\d+)?: (fatal )?error: |^(\S*/)?(ld|ld\.\w+|lld): (?!warning)"),
    re.compile(r"^Error in \w+: "),
    re.compile(r"^(ERROR|FATAL): "),
)
_AFTERMATH = re.compile(r"^(\[[\d,]+ / |INFO: |Target \S+ failed|\d+ (warning|error)s? .*generated|Traceback )")
_FETCH_FAILED = re.compile(r"Error downloading|No matching distribution|not found in registries|Error accessing reg")
_NEEDS_GIT = "error running 'git "
# The folder of a Bazel module has a suffix after the module's name, which differs between Bazel's versions.
_REPOSITORY = re.compile(r"(?<![\w/])external/(\w+)(?:\+|~|~override)?/")


def _first_error(lines: Sequence[str]) -> Sequence[str]:
    start = next((number for pattern in _ERRORS for number, line in enumerate(lines) if pattern.search(line)), None)
    if start is None:
        return lines[-_EXCERPT_LINES:]
    first, *following = lines[start : start + _EXCERPT_LINES]
    return [first, *itertools.takewhile(lambda line: not _AFTERMATH.match(line), following)]


def _in_checkouts(line: str, checkouts: Mapping[str, Path]) -> str:
    """Rewrites paths under external/ to the user's checkouts, so that an editor can jump to the error."""
    return _REPOSITORY.sub(lambda found: f"{checkouts[found[1]]}/" if found[1] in checkouts else found[0], line)


def _shortened(line: str) -> str:
    return min(line, f"{line[:_LINE_START]} [...] {line[-_LINE_END:]}", key=len)


def explain_failure(workspace: Workspace, status: int, shelf: Shelf, checkouts: Mapping[str, Path]) -> str:
    log = _STAMP.sub("", workspace.log.read_text(encoding="utf-8", errors="replace"))
    log = _COMMAND.sub("", log).replace(f"{MIRROR}/url/", "https://")
    lines = [f"{workspace.status().label} failed in JAX's own build:"]
    for line in _first_error([line for line in log.splitlines() if line.strip()]):
        lines.append(f"    {printable(_in_checkouts(_shortened(line), checkouts))}")
    if _FETCH_FAILED.search(log):
        # Bazel also asks for optional files, so prefer the failed requests that the log mentions.
        misses = shelf.misses
        named = [thing for thing in misses if thing in log or thing.replace("-", "_") in log] or list(misses)
        lines += [printable(f"It asked for {thing}: {misses[thing]}.") for thing in named[-_MAX_MISSES:]]
        lines.append(shelf.way_out)
    if _NEEDS_GIT in log:
        lines.append("A git_repository cannot be pinned. Give a checkout of it with --override_repository.")
    statuses = {status, *(call.status for call in read_record(workspace.record))}
    if statuses & _KILLED or "Server terminated abruptly" in log:
        lines.append(
            "A process was killed, most likely for lack of memory. "
            f"Lower ROCM_WHEELS_JOBS, which was {workspace.status().jobs}."
        )
    return "\n".join([*lines, where_to_look(workspace)])
