"""The cold cases of projects whose whole builds take too long, and the cost of a hit."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.builds.comparison import require_same_machine_code
from benchmarks.builds.measure import Cost
from benchmarks.builds.ours import ours_in
from benchmarks.builds.plain import ccache_counts
from benchmarks.builds.results import COLD_LLAMA, COLD_TORCH, EACH_BUILT, HIT, THIRD_TARGET, Row
from benchmarks.builds.sample import Sample, sample_of
from benchmarks.builds.torch import GFX, TORCH
from rocm_wheels.base.host import Host

_LLAMA = "//examples/llama_cpp_python:llama_cpp_python"
_LLAMA_FILES, _TORCH_FILES = 32, 48
_TARGETS = _FIRST, _SECOND, _THIRD = (*GFX, "gfx1100", "gfx1030")
# The names of the caches. In the first, a trial run only leaves its precompiled headers in the tree.
_TRIAL, _OURS, _PLAIN = "trial", "ours", "plain"


def measure_torch_sample(folder: Path, host: Host) -> Iterator[Row]:
    with (
        ours_in(folder / "rules_rocm", host.cache, TORCH) as ours,
        sample_of(ours.request(GFX), host, folder, _TORCH_FILES) as sample,
    ):
        yield Row(COLD_TORCH, _with_share_of_headers(sample, GFX, GFX), _baseline(sample, GFX))
        hit = sample.hit(sample.ours(_OURS), is_bare=False)
        _require_only(sample, _OURS, None)
        bare = sample.hit(plain := sample.plain(_PLAIN), is_bare=True)
        if (counts := ccache_counts(plain))["cache_miss"] != _TORCH_FILES or counts["preprocessed_cache_hit"]:
            sys.exit(f"error: not all of bare ccache's look-ups were direct hits: {counts}.")
        yield Row(HIT, hit, bare)


def measure_llama_sample(folder: Path, host: Host) -> Iterator[Row]:
    with (
        ours_in(folder / "rules_rocm", host.cache, _LLAMA) as ours,
        sample_of(ours.request(GFX), host, folder, _LLAMA_FILES) as sample,
    ):
        yield Row(COLD_LLAMA, _with_share_of_headers(sample, GFX, GFX), _baseline(sample, GFX))

        sample.compile(sample.ours(_TRIAL), [_SECOND])
        sample.copy_cache(_TRIAL, _OURS)
        added = _with_share_of_headers(sample, [_THIRD], _TARGETS)
        _require_only(sample, _OURS, _THIRD)
        # ccache has the host files by now. No other list would leave it more, so one run does for both rows.
        all_three = _baseline(sample, _TARGETS)
        yield Row(THIRD_TARGET, added, all_three)

        joined = sample.compile(sample.ours(_TRIAL), _TARGETS)
        _require_only(sample, _TRIAL, None)
        yield Row(EACH_BUILT, joined, all_three)


def _with_share_of_headers(sample: Sample, tried: Sequence[str], gfx: Sequence[str]) -> Cost:
    """A whole build precompiles each header once, so the sample pays only its share of that.

    The trial run, for the targets `tried`, must miss the same passes as the run for `gfx`.
    """
    before = sample.precompiled_headers()
    first = sample.compile(sample.ours(_TRIAL), tried)
    second = sample.compile(sample.ours(_OURS), gfx)
    headers, calls = len(sample.precompiled_headers() - before), sample.passes(_OURS)
    # A header that the launcher found is paid for by its users. Their number is rounded down, which charges us more.
    owed = sum(1 / call.lead_users for call in calls if call.lead_users)
    share = owed / headers if owed else sample.share
    seconds = first.cpu_seconds - second.cpu_seconds
    print(
        f"{sum(call.precompiled for call in calls)} of {len(calls)} passes used {headers} precompiled headers, which "
        f"took {seconds:.0f} s of CPU. The sample pays {share:.0%} of that.",
        file=sys.stderr,
    )
    return second.times(1 - share).plus(first.times(share))


def _baseline(sample: Sample, gfx: Sequence[str]) -> Cost:
    """Call this just after our run, whose objects it compares with its own."""
    ours = sample.save_hip_objects(_OURS)
    cost = sample.compile(sample.plain(_PLAIN), gfx)
    require_same_machine_code(ours, sample.save_hip_objects(_PLAIN), gfx)
    return cost


def _require_only(sample: Sample, cache: str, target: str | None) -> None:
    if others := [call for call in sample.passes(cache) if call.result != "hit" and call.target != target]:
        sys.exit(f"error: {len(others)} passes ran again, such as {others[0].source} for {others[0].target or 'host'}.")
