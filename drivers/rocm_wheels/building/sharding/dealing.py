"""Deals compiler passes to shards, so that all shards of one kind take about equally long."""

import heapq
import itertools
import json
import os
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.records import from_plain, read_user_text
from rocm_wheels.compiling.launcher.arguments import find_source
from rocm_wheels.compiling.launcher.replay import RecordedPass
from rocm_wheels.compiling.record import Call, passes

# A shard precompiles headers for itself, so up to this many neighbours that share them stay together.
_LONGEST_RUN = 4
# Runs are shortened until each shard gets at least this many.
_LEAST_RUNS = 4
_WAY_OUT = "Give the compiles.jsonl of a build whose compile cache was empty; see docs/guides/ci.md#balance-the-shards."


class Costs:
    """The CPU seconds that passes took in an earlier build. A pass that it did not compile gets the median."""

    def __init__(self, record: Path | None) -> None:
        measured = sorted((it.cpu_seconds, it.source, bool(it.target)) for it in _compiled(record)) if record else []
        self._seconds = {(source, is_device): seconds for seconds, source, is_device in measured}
        self._usual = statistics.median(self._seconds.values() or [1.0])

    def of(self, recorded: RecordedPass) -> float:
        return self._seconds.get((_source_of(recorded), bool(recorded["fields"]["target"])), self._usual)


def _compiled(record: Path) -> list[Call]:
    lines = enumerate(read_user_text(record).split("\n"), start=1)
    calls = [_call_in(line, f"{record}, line {number}") for number, line in lines if line.strip()]
    if compiled := [call for call in passes(calls) if call.result != "hit" and call.cpu_seconds > 0]:
        return compiled
    raise UserError(f"--//config:shard_costs names {record}, which holds no time of a compile. {_WAY_OUT}")


def _call_in(line: str, where: str) -> Call:
    try:
        return from_plain(Call, json.loads(line), where)
    except (ValueError, RecursionError):
        fault = f"{where} is not JSON."
    except UserError as error:
        fault = str(error)
    raise UserError(f"--//config:shard_costs must hold one compile on each line, but {fault} {_WAY_OUT}")


def deal(recorded: Sequence[RecordedPass], shards: Sequence[Path], costs: Costs) -> Mapping[Path, list[RecordedPass]]:
    """Gives the costliest run of passes to the emptiest shard, again and again. An edit to a file moves nothing."""
    length = max(1, min(_LONGEST_RUN, len(recorded) // (len(shards) * _LEAST_RUNS)))
    runs = sorted(_runs(recorded, length), key=lambda run: -sum(map(costs.of, run)))
    loads = [(0.0, number) for number in range(len(shards))]
    dealt: dict[Path, list[RecordedPass]] = defaultdict(list)
    for run in runs:
        load, number = loads[0]
        heapq.heapreplace(loads, (load + sum(map(costs.of, run)), number))
        dealt[shards[number]] += run
    return dealt


def _runs(recorded: Sequence[RecordedPass], length: int) -> Iterator[list[RecordedPass]]:
    in_order = sorted(recorded, key=lambda it: (os.path.split(_source_of(it)), it["fields"]["object"]))
    for _, group in itertools.groupby(in_order, key=lambda it: os.path.dirname(_source_of(it))):
        neighbours = list(group)
        yield from (neighbours[start : start + length] for start in range(0, len(neighbours), length))


def _source_of(recorded: RecordedPass) -> str:
    return os.path.normpath(os.path.join(recorded["folder"], find_source(recorded["fields"]["arguments"])))
