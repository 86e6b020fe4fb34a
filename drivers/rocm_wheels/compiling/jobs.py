"""Chooses how many compilers run at once."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.files import GIB

# Most of PyTorch's compiles stay under 1 GiB, and the few large ones rarely run at the same time.
BYTES_PER_JOB = 2 * GIB


@dataclass(frozen=True)
class Machine:
    cores: int
    memory_bytes: int

    @property
    def jobs(self) -> int:
        return max(1, min(self.cores, self.memory_bytes // BYTES_PER_JOB))


def measure_machine(system: Path = Path("/")) -> Machine:
    """Returns what this process may use, under the limits of its container if it is in one."""
    cores = len(os.sched_getaffinity(0))
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for group in _control_groups(system):
        memory = min([memory, *_numbers(group / "memory.max"), *_numbers(group / "memory.limit_in_bytes")])
        version_1 = _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        for share in (_numbers(group / "cpu.max"), version_1):
            match share:
                case [quota, period]:
                    cores = min(cores, math.ceil(quota / period))
    return Machine(cores, memory)


def _control_groups(system: Path) -> Iterator[Path]:
    """Yields this process's control groups and their parents, whose limits hold as well."""
    for line in _text(system / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            yield system / "sys/fs/cgroup" / controllers / folder


def _numbers(path: Path) -> list[int]:
    # "No limit" is spelt "max" or "-1".
    return [int(word) for word in _text(path).split() if word.isdigit()]


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8")
    except OSError:
        return ""
