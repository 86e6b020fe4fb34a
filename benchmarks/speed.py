"""Times our builds against upstream's own commands with ccache. docs/reference/benchmarks.md has the method.

usage: tools/test benchmark speed [--plot FILE] [CASE...]
"""

import argparse
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.builds.cold import LLAMA, measure_cold
from benchmarks.builds.measure import keep_daemons_in_reach
from benchmarks.builds.results import Results, Row, as_plot, as_table
from benchmarks.builds.sample import measure_sample
from benchmarks.builds.torch import measure_warm
from benchmarks.builds.workers import measure_workers
from rocm_wheels.base.errors import report_failures
from rocm_wheels.base.files import remove_tree
from rocm_wheels.base.host import Host


def main() -> int:
    # tools/test names a cache folder inside the real one, which is where torch's compiles are.
    host = Host(Path(os.environ["ROCM_WHEELS_CACHE"]).parent)
    os.environ["ROCM_WHEELS_CACHE"] = str(host.cache)
    cases: dict[str, Callable[[Path], Iterator[Row]]] = {
        "workers": measure_workers,
        "sample": measure_sample,
        "llama": lambda folder: measure_cold(folder, arguments.project),
        "torch": lambda folder: measure_warm(folder, host),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=[*cases, "none"], help="by default, all")
    parser.add_argument("--plot", type=Path, help="an SVG file to write")
    parser.add_argument("--project", default=LLAMA, help="//PACKAGE:NAME in place of llama; its rows are not kept")
    arguments = parser.parse_args()

    keep_daemons_in_reach()
    (kept := host.cache / "benchmarks").mkdir(parents=True, exist_ok=True)
    results = Results(kept / "speed.json")
    for name in filter(cases.__contains__, arguments.cases or cases):
        # A case that fails leaves its folder for a look, until it is next run.
        remove_tree(folder := kept / name)
        folder.mkdir()
        for row in cases[name](folder):
            print(as_table([row]), flush=True)
            if name != "llama" or arguments.project == LLAMA:
                results.add(row)
        remove_tree(folder)
    if rows := results.rows():
        print(f"\nEvery row so far; times are ours / the baseline's.\n\n{as_table(rows)}")
        if arguments.plot:
            arguments.plot.write_text(as_plot(rows), encoding="utf-8")
    return 0


if __name__ == "__main__":
    raise SystemExit(report_failures(main))
