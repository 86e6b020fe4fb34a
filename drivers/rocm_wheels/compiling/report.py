"""Tells, after a build, where its time went and what the compile cache saved."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from rocm_wheels.base.errors import printable
from rocm_wheels.compiling.record import KINDS, RESULTS, Call, compiles, passes
from rocm_wheels.sandbox import layout

_SLOWEST_FILES = 5
_HOST_PASS = "HIP, host"
_WHOLE = "HIP, not split"
_NO_HIP = (
    "warning: no HIP compile reached the compile cache's wrappers, so none was counted. Either the "
    "build made none, or it calls clang by a fixed path in place of hipcc or $HIPCXX."
)


def describe_build(
    label: str, calls: Sequence[Call], *, started: float, set_up: float, finished: float, expect_hip: bool
) -> str:
    """`set_up` is the time at which upstream's build began."""
    phases = {"setting up": set_up - started, **time_by_phase(calls, set_up, finished)}
    lines = [
        f"{label} took {duration(finished - started)}: "
        + ", ".join(f"{phase} {duration(seconds)}" for phase, seconds in phases.items()),
        *(f"  {line}" for line in (*_table(calls), *_precompiled(calls), *_reasons(calls), *_slowest(calls))),
        f"{label}: {summarise(calls)}",
    ]
    if expect_hip and not any(call.kind == "hip" for call in calls):
        lines.append(_NO_HIP)
    return "\n".join(lines)


def describe_shards(label: str, records: Mapping[str, Sequence[Call]]) -> str:
    """`records` are those of the shards that had work. Bazel does not tell which of them came from a cache."""
    if not records:
        return f"{label}: no shard had a pass to run"
    # A file's passes ran in several shards, so give them one call ID to have them counted as one compile.
    calls = [replace(call, call="shards") for record in records.values() for call in record]
    spans = {name: max(it.finished for it in own) - min(it.started for it in own) for name, own in records.items()}
    longest = max(spans, key=spans.__getitem__)
    failed = sum(bool(call.status) for call in calls)
    heading = (
        f"{label}: {len(records)} shards ran {len(calls)} passes, in this build or an earlier one, and {failed} "
        f"failed; the longest shard, {longest}, took {duration(spans[longest])}"
    )
    return "\n".join([heading, *(f"  {line}" for line in (*_table(calls), *_slowest(calls)))])


def summarise(calls: Sequence[Call]) -> str:
    parts = []
    for kind, title in KINDS.items():
        results = Counter(call.result for call in compiles(calls) if call.kind == kind)
        parts.append(
            f"{title} compiles: {results.total()} (hits {results['hit']}, misses {results['miss']}, "
            f"uncacheable {results['uncacheable']})"
        )
    return "; ".join(parts)


def time_by_phase(calls: Sequence[Call], started: float, finished: float) -> dict[str, float]:
    """Returns the wall time of each phase. Where compiling and linking overlap, the time counts as compiling."""
    compiling = _covered(call for call in calls if call.kind != "link")
    busy = _covered(calls)
    last = max((call.finished for call in calls), default=started)
    return {
        "configuring and generating": last - started - busy,
        "compiling": compiling,
        "linking": busy - compiling,
        "packaging": finished - last,
    }


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{max(seconds, 0):.1f}s"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{seconds:02}s"


def _covered(calls: Iterable[Call]) -> float:
    """Returns the time during which at least one of the calls ran."""
    total, reached = 0.0, 0.0
    for call in sorted(calls, key=lambda call: call.started):
        total += max(0.0, call.finished - max(reached, call.started))
        reached = max(reached, call.finished)
    return total


def _row_of(call: Call) -> str:
    if call.kind == "host":
        return KINDS["host"]
    return _WHOLE if call.unsplit else f"HIP, {call.target}" if call.target else _HOST_PASS


def _table(calls: Sequence[Call]) -> list[str]:
    rows: dict[str, list[Call]] = defaultdict(list)
    for call in passes(calls):
        rows[_row_of(call)].append(call)
    if not rows:
        return []
    names = sorted(rows, key=lambda name: (name != KINDS["host"], name != _HOST_PASS, name))
    width = max(map(len, names))
    lines = [f"{'':{width}}  passes    hits  misses  uncacheable  CPU time"]
    for name, row in [*((name, rows[name]) for name in names), ("all", passes(calls))]:
        hits, misses, uncacheable = (sum(call.result == result for call in row) for result in RESULTS)
        cpu = duration(sum(call.cpu_seconds for call in row))
        lines.append(f"{name:{width}}  {len(row):6}  {hits:6}  {misses:6}  {uncacheable:11}  {cpu:>8}")
    return lines


def _precompiled(calls: Sequence[Call]) -> list[str]:
    count = sum(call.precompiled for call in calls)
    return [f"compiled with a precompiled header: {count}"] if count else []


def _reasons(calls: Sequence[Call]) -> list[str]:
    counts = {
        "not split": Counter(call.unsplit for call in calls if call.unsplit),
        "not cached": Counter(call.uncached for call in calls if call.uncached),
    }
    return [
        f"{title}, {count} of them: {printable(reason)}"
        for title, reasons in counts.items()
        for reason, count in reasons.most_common()
    ]


def _slowest(calls: Sequence[Call]) -> list[str]:
    compiled = sorted((call for call in compiles(calls) if call.result != "hit"), key=lambda call: -call.cpu_seconds)
    return [
        f"{'' if number else 'slowest:':8} {duration(call.cpu_seconds):>6}  "
        + printable(call.source.removeprefix(f"{layout.SOURCE}/"))
        for number, call in enumerate(compiled[:_SLOWEST_FILES])
    ]
