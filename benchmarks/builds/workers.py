"""Two one-core workers of a real Remote Execution service, against one."""

import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.builds.ours import Ours, gfx_flag, ours_in
from benchmarks.builds.results import TWO_WORKERS, Row
from rocm_wheels.base.files import remove_tree
from tests.support.bazel import fresh_cache
from tests.support.cluster import cluster_in
from tests.support.files import write_tree
from tests.support.many_kernels import write_many_kernels

_GFX = ["gfx942"]
_FILES, _KERNELS_IN_EACH, _SHARDS = 40, 48, 4


def measure_workers(folder: Path) -> Iterator[Row]:
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        sys.exit("error: the case `workers` needs two cores.")
    with (
        ours_in(folder / "rules_rocm", fresh_cache(folder / "cache"), "//kernels:kernels") as ours,
        cluster_in(folder / "cluster") as cluster,
    ):
        write_many_kernels(ours.bazel.workspace, files=_FILES, weight=_KERNELS_IN_EACH)
        write_many_kernels(ours.bazel.workspace, name="light", files=_FILES // 4)
        flags = [
            *cluster.flags,
            f"--//config:shards={_SHARDS}",
            "--no//config:import_check",
            "--noremote_accept_cached",
        ]
        workers, costs = [], []
        dealing: list[str] = []
        for core in cores:
            workers.append(cluster.add_worker(f"core-{core}", core))
            ours.bazel.run("build", "//light", gfx_flag(_GFX), *flags)
            for worker in workers:
                if not (worker.cache / "roots").exists():
                    sys.exit(f"error: the worker {worker.name} got no action, and so has not unpacked its root.")
                remove_tree(worker.cache / "ccache")
            costs.append(ours.build(_GFX, *flags, *dealing))
            dealing = dealing or [_keep_shard_costs(ours, flags)]
            ours.bazel.run("clean")
    one, two = costs
    yield Row(TWO_WORKERS, two, one)


def _keep_shard_costs(ours: Ours, flags: Sequence[str]) -> str:
    """Returns the flag that deals shards by the times of the build that has just run."""
    ours.bazel.run("build", f"{ours.label}.shards", "--output_groups=record", gfx_flag(_GFX), *flags)
    times = Path(f"{ours.stem}.shards/compiles.jsonl").read_text(encoding="utf-8")
    write_tree(ours.bazel.workspace / "costs", {"BUILD.bazel": 'exports_files(["times"])', "times": times})
    return "--//config:shard_costs=//costs:times"
