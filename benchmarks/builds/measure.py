"""Measures the wall time, CPU time and peak memory of all that a piece of work starts, Bazel's server included."""

import ctypes
import os
import re
import signal
import statistics
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.compiling.launcher.settings import REPLAY

_PR_SET_CHILD_SUBREAPER = 36
_SAMPLE_SECONDS = 1.0


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int

    def times(self, factor: float) -> "Cost":
        return Cost(self.seconds * factor, self.cpu_seconds * factor, self.peak_bytes)

    def plus(self, other: "Cost") -> "Cost":
        """Of this work and then the other."""
        peak = max(self.peak_bytes, other.peak_bytes)
        return Cost(self.seconds + other.seconds, self.cpu_seconds + other.cpu_seconds, peak)


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(
        statistics.median(cost.seconds for cost in costs),
        statistics.median(cost.cpu_seconds for cost in costs),
        max(cost.peak_bytes for cost in costs),
    )


def keep_daemons_in_reach() -> None:
    """Goes on in a child. Its parent adopts the processes that detach, and so gets their CPU time when they end."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    if not (child := os.fork()):
        return
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while (ended := os.wait())[0] != child:
        pass
    sys.exit(os.waitstatus_to_exitcode(ended[1]))


def measure(work: Callable[[], object], *, with_servers: bool) -> Cost:
    """`with_servers` says whether the processes that already run belong to the work."""
    idle = () if with_servers else _cpu_by_process(()).keys() - {os.getpid(), os.getppid()}
    peak, done = 0, threading.Event()
    servers: dict[int, float] = {}

    def watch() -> None:
        nonlocal peak
        while not done.wait(_SAMPLE_SECONDS):
            running = _cpu_by_process(idle)
            peak = max(peak, sum(map(_memory, running.keys() - {os.getpid(), os.getppid()})))
            servers.update((pid, seconds) for pid, seconds in running.items() if _is_launchers_server(pid))

    def cpu_seconds() -> float:
        # A sandbox's last processes end just after its command. A scan may meet its server, or a reaping.
        scans = (_cpu_by_process(idle) | servers for _ in range(3))
        return statistics.median(sum(scan.values()) for scan in scans) - time.process_time()

    cpu_before, started = cpu_seconds(), time.perf_counter()
    (watcher := threading.Thread(target=watch)).start()
    try:
        work()
        seconds = time.perf_counter() - started
    finally:
        done.set()
        watcher.join()
    print(cost := Cost(seconds, cpu_seconds() - cpu_before, peak), file=sys.stderr)
    return cost


def _cpu_by_process(left_out: Collection[int]) -> dict[int, float]:
    """Covers this process's parent and all below it. Each figure includes the children that have ended."""
    children, ticks = defaultdict(list), {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if fields := _read(pid, "stat").rpartition(")")[2].split():
            children[int(fields[1])].append(pid)
            ticks[pid] = sum(map(int, fields[11:15]))
    family = [os.getppid()]
    for pid in family:
        family += (child for child in children[pid] if child not in left_out)
    return {pid: ticks[pid] / os.sysconf("SC_CLK_TCK") for pid in family}


def _is_launchers_server(pid: int) -> bool:
    """Such a process is killed with its sandbox, and no parent gets its CPU time. Its last reading has to do."""
    if "launcher.json" not in (command := _read(pid, "cmdline")) or REPLAY in command:
        return False
    parent = _read(pid, "stat").rpartition(")")[2].split()[1:2]
    return bool(parent) and "--unshare-all" in _read(int(parent[0]), "cmdline") and "python3" in command.split("\0")[0]


def _memory(pid: int) -> int:
    """A page that processes share, such as clang's code, counts once among them."""
    share = re.search(r"^Pss: +(\d+) kB", _read(pid, "smaps_rollup"), re.M)
    return int(share[1]) * 1024 if share else 0


def _read(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""  # It has just ended.
