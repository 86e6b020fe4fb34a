"""Draws a build's compiler calls as a timeline, in the Trace Event Format that Perfetto opens."""

import json
from collections.abc import Iterator, Sequence

from rocm_wheels.compiling.record import Call
from rocm_wheels.sandbox import layout

# Perfetto takes row 0 for row 1.
_PHASES_ROW = 1


def timeline(label: str, calls: Sequence[Call], *, started: float, set_up: float, finished: float) -> str:
    """The first row has the step's phases, and the others the calls. `set_up` is when upstream's build began."""

    def span(name: str, row: int, start: float, end: float, **fields: object) -> dict[str, object]:
        first, last = (round((moment - started) * 1e6) for moment in (start, end))
        return {"name": name, "ph": "X", "pid": 1, "tid": row, "ts": first, "dur": last - first, **fields}

    last_call = max((call.finished for call in calls), default=finished)
    placed = list(_in_rows(calls))
    titles = {_PHASES_ROW: "phases"} | {row: "compiler calls" for row, _ in placed}
    events = [
        {"name": "process_name", "ph": "M", "pid": 1, "args": {"name": label}},
        *({"name": "thread_name", "ph": "M", "pid": 1, "tid": row, "args": {"name": it}} for row, it in titles.items()),
        span("setting up", _PHASES_ROW, started, set_up),
        span("the project's build", _PHASES_ROW, set_up, last_call),
        span("packaging", _PHASES_ROW, last_call, finished),
    ]
    for row, call in placed:
        details = {"cpu_seconds": round(call.cpu_seconds, 3), "peak_kib": call.peak_kib, "status": call.status}
        details_of_cache = {"result": call.result, "uncached": call.uncached, "unsplit": call.unsplit}
        shown = details | {name: text for name, text in details_of_cache.items() if text}
        events.append(span(_name_of(call), row, call.started, call.finished, cat=call.kind, args=shown))
    return json.dumps({"traceEvents": events})


def _in_rows(calls: Sequence[Call]) -> Iterator[tuple[int, Call]]:
    """Gives each call the first row that is free, since a viewer takes spans that overlap in a row as nested."""
    ends: list[float] = []
    for call in sorted(calls, key=lambda it: it.started):
        row = next((number for number, end in enumerate(ends) if end <= call.started), len(ends))
        ends[row : row + 1] = [call.finished]
        yield _PHASES_ROW + 1 + row, call


def _name_of(call: Call) -> str:
    part = {"hip": call.target or ("" if call.unsplit else "host"), "join": "join"}.get(call.kind)
    source = call.source.removeprefix(f"{layout.SOURCE}/") or call.kind
    return f"{source} ({part})" if part else source
