"""Reads the launcher's record of compiler calls."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

KINDS = {"hip": "HIP", "host": "C and C++"}
# A file is a hit only if all of its passes are.
RESULTS = ("hit", "miss", "uncacheable")


@dataclass(frozen=True)
class Call:
    # "hip" or "host" for a pass over a file, "join" for the end of a split compile, or "link".
    kind: str
    source: str
    # One of RESULTS.
    result: str
    status: int
    started: float
    finished: float
    cpu_seconds: float
    peak_kib: int
    # Identifies the compiler call. All the passes over one file have the same value.
    call: str = ""
    # The GPU target, if this is a device pass.
    target: str = ""
    # Why a HIP file was compiled as a whole.
    unsplit: str = ""
    # Why the cache did not take it.
    uncached: str = ""
    # Whether it was compiled with a precompiled header.
    precompiled: bool = False
    # If the launcher found that header, how many sources share it at least.
    lead_users: int = 0

    @property
    def seconds(self) -> float:
        return self.finished - self.started


def read_record(path: Path) -> list[Call]:
    try:
        text = path.read_text(encoding="utf-8")
    except FileNotFoundError:
        return []
    # The last piece is empty, or a line that is still being written.
    return [Call(**json.loads(line)) for line in text.split("\n")[:-1]]


def passes(calls: Sequence[Call]) -> list[Call]:
    return [call for call in calls if call.kind in KINDS]


def compiles(calls: Sequence[Call]) -> list[Call]:
    """Merges the passes over each file into one call, whose duration is the sum of theirs."""
    files: dict[object, Call] = {}
    for number, call in enumerate(passes(calls)):
        key = (call.call, call.source) if call.call else number
        files[key] = _sum_of(files[key], call) if key in files else replace(call, target="")
    return list(files.values())


def _sum_of(one: Call, other: Call) -> Call:
    return replace(
        one,
        result=max(one.result, other.result, key=RESULTS.index),
        status=one.status or other.status,
        finished=one.finished + other.seconds,
        cpu_seconds=one.cpu_seconds + other.cpu_seconds,
        peak_kib=max(one.peak_kib, other.peak_kib),
        unsplit=one.unsplit or other.unsplit,
        uncached=one.uncached or other.uncached,
    )
