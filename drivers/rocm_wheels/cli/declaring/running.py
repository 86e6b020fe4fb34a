"""Runs Bazel for someone who does not use Bazel: one line of progress, and on failure only the cause."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rocm_wheels.base.errors import UserError, printable, without_login
from rocm_wheels.base.host import Host
from rocm_wheels.building.progress import describe_progress
from rocm_wheels.building.workspace import Workspace
from rocm_wheels.compiling.report import duration

_POLL_SECONDS = 1
_LOG_SECONDS = 30
_CLEAR_LINE = "\r\x1b[K"
_MAX_LINES = 40

_OF_BAZEL = re.compile(
    r"(INFO|ERROR|WARNING|DEBUG|FAILED|Loading|Analyzing|Computing main repo mapping): ?|\[[\d,]+ / [\d,]+\]"
    r"|Target //|Use --verbose_failures|Starting local Bazel|\s+(Fetching|currently loading)"
)
_OWN_LABEL = re.compile(r"@*//packages/([\w-]+)(:asked)?")
_ACTION = re.compile(r"^\[[\d,]+ / [\d,]+\] ([A-Z][^;]*)")


class BuildError(UserError):
    """Bazel failed. The message is the cause, in the words of the rule or the step that found it."""


def run_bazel(
    command: Sequence[str], folder: Path, *, log: Path, activity: str, steps: Callable[[], Iterator[str]]
) -> list[str]:
    """Returns the lines that the project's own steps printed. `steps` describes those that are running."""
    command = [*command, "--curses=no", "--color=no", "--show_result=0"]
    # With this Python, which has py-rattler, bazelw can install Bazel.
    environment = os.environ | {"ROCM_WHEELS_PYTHON": sys.executable}
    with log.open("wb") as file:
        bazel = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=file, stderr=file
        )
    try:
        _show_progress(bazel, log, activity, steps)
    except BaseException:
        bazel.send_signal(signal.SIGINT)
        bazel.wait()
        raise
    finally:
        print(_CLEAR_LINE * sys.stderr.isatty(), end="", file=sys.stderr, flush=True)
    lines = _lines_of(log)
    if bazel.returncode:
        raise BuildError("\n".join([*map(_plain, _cause(lines)[:_MAX_LINES]), f"Bazel's log: {log}"]))
    return [_plain(line) for line in lines if re.match(r"//packages/[\w-]+[: ](?!asked)|warning: ", line)]


def _show_progress(
    bazel: subprocess.Popen[bytes], log: Path, activity: str, steps: Callable[[], Iterator[str]]
) -> None:
    started = logged_at = time.time()
    while True:
        with contextlib.suppress(subprocess.TimeoutExpired):
            bazel.wait(_POLL_SECONDS)
            return
        now = time.time()
        if not sys.stderr.isatty() and now - logged_at < _LOG_SECONDS:
            continue
        logged_at = now
        line = _plain(next(steps(), "") or f"{activity}: {_phase(log)}, {duration(now - started)}")
        if sys.stderr.isatty():
            print(_CLEAR_LINE + line[: shutil.get_terminal_size().columns - 1], end="", file=sys.stderr, flush=True)
        else:
            print(line, file=sys.stderr, flush=True)


def running_steps(host: Host, labels: tuple[str, ...]) -> Iterator[str]:
    """Describes the running steps whose labels start with one of these."""
    for file in sorted(host.builds.glob("*/status.json")):
        # A step that starts anew removes its folder, maybe while it is being read.
        with contextlib.suppress(FileNotFoundError):
            if (step := Workspace(file.parent)).is_running() and step.status().label.startswith(labels):
                yield describe_progress(step, time.time())


def _phase(log: Path) -> str:
    lines = _lines_of(log)
    if actions := [found[1] for line in lines if (found := _ACTION.match(line))]:
        return actions[-1][0].lower() + actions[-1][1:]
    return "fetching the toolchain" if any(map(_OF_BAZEL.match, lines)) else "starting Bazel"


def _lines_of(log: Path) -> list[str]:
    return log.read_text(encoding="utf-8", errors="replace").splitlines()


def _cause(lines: Sequence[str]) -> list[str]:
    """Prefers a step's own message, then a rule's, then Bazel's first error."""
    for start in (r"error: ", r"Error in \w+: ", r"(ERROR|FATAL): "):
        for number, line in enumerate(lines):
            if found := re.match(start, line):
                rest = lines[number + 1 :]
                end = next((index for index, it in enumerate(rest) if _OF_BAZEL.match(it)), len(rest))
                return [line[found.end() :], *filter(str.strip, rest[:end])]
    return ["Bazel failed:", *lines[-5:]]


def _plain(line: str) -> str:
    return printable(without_login(_OWN_LABEL.sub(r"\1", line)))
