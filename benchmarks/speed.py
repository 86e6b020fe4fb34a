"""Times our builds against upstream's own commands with ccache. docs/reference/benchmarks.md has the method.

usage: tools/test benchmark speed [--plot FILE] [--before COMMIT] [--torch-flag=FLAG]... [CASE...]
"""

import argparse
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.builds.cold import measure_scatter
from benchmarks.builds.measure import keep_daemons_in_reach
from benchmarks.builds.results import Results, Row, as_plot, as_table
from benchmarks.builds.sampled import measure_llama_sample, measure_torch_sample
from benchmarks.builds.serial import measure_serial_path
from benchmarks.builds.torch import measure_warm
from benchmarks.builds.workers import measure_workers
from rocm_wheels.base.errors import report_failures
from rocm_wheels.base.files import remove_tree
from rocm_wheels.base.host import Host

# The last commit at which every compiler call started an interpreter.
_BEFORE = "e78704e"


def main() -> int:
    # tools/test names a cache folder inside the real one, which is where torch's compiles are.
    host = Host(Path(os.environ["ROCM_WHEELS_CACHE"]).parent)
    os.environ["ROCM_WHEELS_CACHE"] = str(host.cache)
    cases: dict[str, Callable[[Path], Iterator[Row]]] = {
        "workers": measure_workers,
        "sample": lambda folder: measure_torch_sample(folder, host),
        "llama": lambda folder: measure_llama_sample(folder, host),
        "torch": lambda folder: measure_warm(folder, host, arguments.torch_flag, edits_hip=arguments.hip_edit),
        "scatter": lambda folder: measure_scatter(folder, host),
        "serial": lambda folder: measure_serial_path(folder, host, arguments.torch_flag, arguments.before),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=[*cases, "none"], help="by default, all")
    parser.add_argument("--plot", type=Path, help="an SVG file to write")
    parser.add_argument("--before", default=_BEFORE, help="the commit that the case `serial` compares with")
    parser.add_argument("--torch-flag", action="append", default=[], help="a Bazel flag for the whole builds of torch")
    parser.add_argument("--hip-edit", action=argparse.BooleanOptionalAction, default=True, help="a row of `torch`")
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
            results.add(row)
        remove_tree(folder)
    if rows := results.rows():
        print(f"\nEvery row so far; times are ours / the baseline's.\n\n{as_table(rows)}")
        if arguments.plot:
            arguments.plot.write_text(as_plot(rows), encoding="utf-8")
    return 0


if __name__ == "__main__":
    raise SystemExit(report_failures(main))
