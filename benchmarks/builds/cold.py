"""The cases that need cold compiles of a whole project."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.builds.comparison import require_same_machine_code
from benchmarks.builds.measure import Cost
from benchmarks.builds.ours import Ours, ours_in
from benchmarks.builds.plain import plain_tree
from benchmarks.builds.results import COLD, EACH_BUILT, THIRD_TARGET, Row
from rocm_wheels.base.host import Host
from tests.support.bazel import fresh_cache

LLAMA = "//examples/llama_cpp_python:llama_cpp_python"
_TARGETS = _FIRST, _SECOND, _THIRD = ("gfx942", "gfx1100", "gfx1030")


def measure_cold(folder: Path, label: str = LLAMA) -> Iterator[Row]:
    host = Host(fresh_cache(folder / "cache"))
    with ours_in(folder / "rules_rocm", host.cache, label) as ours:

        def baseline(gfx: Sequence[str], *, hits: int = 0) -> Cost:
            with plain_tree(ours.request(gfx), host, folder / "ccache") as plain:
                cost = plain.build()
                if plain.hits() < hits:
                    sys.exit(f"error: {plain.hits()} of the baseline's compiles hit, and it has {hits} host files.")
                require_same_machine_code(ours.wheel(), plain.wheel(), gfx)
                return cost

        ours.request([_FIRST])
        yield Row(COLD, ours.build([_FIRST]), baseline([_FIRST]))

        ours.build([_SECOND])
        added = ours.build(_TARGETS)
        _require_only(ours, _THIRD)
        # ccache has the host files by now. No other list would leave it more, so one build does for both rows.
        all_three = baseline(_TARGETS, hits=sum(call.kind == "host" for call in ours.passes()))
        yield Row(THIRD_TARGET, added, all_three)

        # The checks show that the cache now holds just what three builds of one target each would have left.
        ours.build([_THIRD])
        _require_only(ours, None)
        joined = ours.build(_TARGETS)
        _require_only(ours, None)
        yield Row(EACH_BUILT, joined, all_three)


def _require_only(ours: Ours, target: str | None) -> None:
    if others := [call for call in ours.misses() if call.target != target]:
        sys.exit(f"error: {len(others)} passes ran again, such as {others[0].source} for {others[0].target or 'host'}.")
