"""Reads the launcher's record of compiler calls."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

KINDS = {"hip": "HIP", "host": "C and C++"}


@dataclass(frozen=True)
class Call:
    # "hip", "host" or "link".
    kind: str
    source: str
    # "hit", "miss" or "uncacheable".
    result: str
    status: int
    started: float
    finished: float
    cpu_seconds: float
    peak_kib: int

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


def compiles(calls: Sequence[Call]) -> list[Call]:
    return [call for call in calls if call.kind in KINDS]


def summarise(calls: Sequence[Call], *, expect_hip: bool) -> str:
    parts = []
    for kind, title in KINDS.items():
        results = Counter(call.result for call in calls if call.kind == kind)
        parts.append(
            f"{title} compiles: {results.total()} (hits {results['hit']}, misses {results['miss']}, "
            f"uncacheable {results['uncacheable']})"
        )
    summary = "; ".join(parts)
    if expect_hip and not any(call.kind == "hip" for call in calls):
        summary += (
            "\nwarning: no HIP compile reached the compile cache's wrappers, so none was counted. Either the "
            "build made none, or it calls clang by a fixed path in place of hipcc or $HIPCXX."
        )
    return summary
