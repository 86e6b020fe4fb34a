"""Starts a compiler, within the machine's job limit, and records how it went."""

import contextlib
import fcntl
import hashlib
import json
import os
import resource
import signal
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple, TextIO

from rocm_wheels.compiling.launcher.settings import COPY_WATCHER, Settings

# Each of a build's commands has a /tmp of its own.
SCRATCH = "/tmp/launcher"

_SLOT_POLL_SECONDS = 0.005
# Identifies this compiler call. The passes of one file run in forked children, so they all record the same ID.
_call = {"call": f"{os.getpid()}-{time.time_ns()}"}


class Outcome(NamedTuple):
    # As a shell gives it: 128 and more stands for a signal.
    status: int
    started: float
    cpu_seconds: float
    peak_kib: int
    result: str = "uncacheable"
    # Why the cache did not take it.
    uncached: str = ""
    # Whether it was compiled with a precompiled header.
    precompiled: bool = False
    # If the launcher found that header, how many sources share it at least.
    lead_users: int = 0


class Stopwatch:
    """Measures this process and the programs that it runs from now on."""

    def __init__(self) -> None:
        self.started = time.time()
        self._cpu_seconds = _cpu_seconds()

    def outcome(self, status: int, result: str = "uncacheable", uncached: str = "") -> Outcome:
        peak_kib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
        return Outcome(status, self.started, _cpu_seconds() - self._cpu_seconds, peak_kib, result, uncached)


def begin_call() -> None:
    _call["call"] = f"{os.getpid()}-{time.time_ns()}"


def drop_copy_watcher() -> None:
    """Takes the placeholders' watcher out of LD_PRELOAD, so that a compile has the same key with and without them."""
    if preload := os.environ.pop("LD_PRELOAD", "").replace(COPY_WATCHER, "").strip():
        os.environ["LD_PRELOAD"] = preload


def new_scratch_folder() -> str:
    """Returns a path that no other call has."""
    return f"{SCRATCH}/{os.urandom(8).hex()}"


def remove_scratch_folder(folder: str) -> None:
    """Avoids shutil, since importing it would make the launcher start a tenth slower."""
    with contextlib.suppress(OSError):
        for name in os.listdir(folder):
            os.unlink(f"{folder}/{name}")
        os.rmdir(folder)


def _cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


@contextlib.contextmanager
def first_to_reach(path: str) -> Iterator[TextIO]:
    """Waits for an exclusive lock on a file, and yields the file, open for reading from its start and appending."""
    with open(path, "a+", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        yield file


@contextlib.contextmanager
def job_slot(settings: Settings) -> Iterator[None]:
    """Waits for one of the job slots, which are lock files that all builds on this machine share."""
    # Waiters queue on this lock, so that only the first one polls. Builds with another job limit queue separately.
    with open(f"{settings['slots']}/line-{settings['jobs']}", "ab") as line:
        fcntl.flock(line, fcntl.LOCK_EX)
        while (slot := _free_slot(settings)) is None:
            time.sleep(_SLOT_POLL_SECONDS)
    try:
        yield
    finally:
        os.close(slot)


def _free_slot(settings: Settings) -> int | None:
    for number in range(settings["jobs"]):
        slot = os.open(f"{settings['slots']}/{number}", os.O_CREAT | os.O_RDWR, 0o644)
        try:
            fcntl.flock(slot, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(slot)
        else:
            return slot
    return None


@contextlib.contextmanager
def turn_at(settings: Settings, work: str) -> Iterator[None]:
    """Holds a machine-wide lock named `work`, so that two processes never do the same work at once."""
    offset = int.from_bytes(hashlib.sha256(os.fsencode(work)).digest()[:6], "little")
    with open(f"{settings['slots']}/turns", "ab") as file:
        fcntl.lockf(file, fcntl.LOCK_EX, 1, offset)
        yield


def spawn(argv: list[str], environment: dict[str, str], streams: dict[int, int]) -> tuple[int, resource.struct_rusage]:
    """`streams` gives the open file for each standard stream that is redirected."""
    actions = [(os.POSIX_SPAWN_DUP2, file, stream) for stream, file in streams.items()]
    child = os.posix_spawn(argv[0], argv, environment, file_actions=actions, setsigdef=[signal.SIGPIPE])
    _, status, usage = os.wait4(child, 0)
    code = os.waitstatus_to_exitcode(status)
    return 128 - code if code < 0 else code, usage


def run(
    settings: Settings,
    argv: list[str],
    environment: dict[str, str] | None = None,
    *,
    quiet: bool = False,
    streams: dict[int, int] | None = None,
    preload: str = "",
) -> Outcome:
    environment = os.environ | (environment or {})
    if settings["allocator"]:
        environment |= {"LD_PRELOAD": settings["allocator"], "MIMALLOC_ALLOW_LARGE_OS_PAGES": "1"}
    if preload:
        environment["LD_PRELOAD"] = f"{preload} {environment.get('LD_PRELOAD', '')}"
    started = time.time()
    with open(os.devnull, "wb") as nowhere:
        status, usage = spawn(argv, environment, ({2: nowhere.fileno()} if quiet else {}) | (streams or {}))
    return Outcome(status, started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)


def print_messages(stdout: bytes, stderr: bytes) -> None:
    for stream, text in ((sys.stdout, stdout), (sys.stderr, stderr)):
        stream.buffer.write(text)
        stream.buffer.flush()


def record(settings: Settings, kind: str, source: str, outcome: Outcome, **details: str) -> None:
    entry = {"kind": kind, "source": source, **outcome._asdict(), "finished": time.time(), **_call, **details}
    with open(settings["record"], "a", encoding="utf-8") as file:
        file.write(json.dumps(entry) + "\n")
