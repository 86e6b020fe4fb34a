"""The steps of torch's sharded build that run on one worker however large the cluster is, against an older commit."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.builds.measure import Cost
from benchmarks.builds.ours import ours_in
from benchmarks.builds.results import SERIAL_PATH, Row
from benchmarks.builds.torch import GFX, TORCH
from rocm_wheels.base.host import Host
from tests.support.bazel import fresh_cache
from tests.support.files import REPOSITORY

_SHARDS = "--//config:shards=1"


def measure_serial_path(folder: Path, host: Host, flags: Sequence[str], before: str) -> Iterator[Row]:
    subprocess.run(["git", "clone", "--quiet", REPOSITORY, older := folder / "older"], check=True)
    subprocess.run(["git", "-C", older, "checkout", "--quiet", before], check=True)
    sources = {"now": REPOSITORY, "before": older}
    yield Row(SERIAL_PATH, *(_serial_steps(folder / name, host, flags, source) for name, source in sources.items()))


def _serial_steps(folder: Path, host: Host, flags: Sequence[str], source: Path) -> Cost:
    with ours_in(folder, host.cache, TORCH, [*flags, _SHARDS], source) as ours:
        ours.request(GFX)
        configuring = ours.build(GFX, "--output_groups=configure", suffix=".shards")
        ours.build(GFX, "--output_groups=shards", suffix=".shards")
        # The worker that gets the build step has only what the shards send it.
        ours.bazel.cache = fresh_cache(folder.with_name(f"{folder.name}-cache"))
        building = ours.build(GFX)
        if misses := ours.misses():
            sys.exit(f"error: the shards left {len(misses)} passes to the build step, such as {misses[0].source}.")
    return configuring.plus(building)
