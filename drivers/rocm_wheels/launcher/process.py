"""Starts a compiler, within the machine's job limit, and records how it went."""

import fcntl
import json
import os
import signal
import time
from typing import NamedTuple

from rocm_wheels.launcher.settings import Settings

_SLOT_POLL_SECONDS = 0.05


class Outcome(NamedTuple):
    # As a shell gives it: 128 and more stands for a signal.
    status: int
    started: float
    cpu_seconds: float
    peak_kib: int
    result: str = "uncacheable"


def take_slot(settings: Settings) -> None:
    """Waits for one of the locks that all builds on this machine share, and keeps it until exit."""
    while True:
        for number in range(settings["jobs"]):
            slot = os.open(f"{settings['slots']}/{number}", os.O_CREAT | os.O_RDWR, 0o644)
            try:
                fcntl.flock(slot, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(slot)
            else:
                return
        time.sleep(_SLOT_POLL_SECONDS)


def run(
    settings: Settings,
    argv: list[str],
    environment: dict[str, str] | None = None,
    *,
    quiet: bool = False,
    stdout: int = 1,
) -> Outcome:
    environment = os.environ | (environment or {})
    if settings["allocator"]:
        environment |= {"LD_PRELOAD": settings["allocator"], "MIMALLOC_ALLOW_LARGE_OS_PAGES": "1"}
    silence = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)] if quiet else []
    actions = [*silence, *([(os.POSIX_SPAWN_DUP2, stdout, 1)] if stdout != 1 else [])]
    started = time.time()
    child = os.posix_spawn(argv[0], argv, environment, file_actions=actions, setsigdef=[signal.SIGPIPE])
    _, status, usage = os.wait4(child, 0)
    code = os.waitstatus_to_exitcode(status)
    return Outcome(128 - code if code < 0 else code, started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)


def record(settings: Settings, kind: str, source: str, outcome: Outcome) -> None:
    entry = {"kind": kind, "source": source, **outcome._asdict(), "finished": time.time()}
    with open(settings["record"], "a", encoding="utf-8") as file:
        file.write(json.dumps(entry) + "\n")
