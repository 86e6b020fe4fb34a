"""A cold build of a whole extension of torch."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.builds.comparison import require_same_machine_code
from benchmarks.builds.ours import ours_in
from benchmarks.builds.plain import plain_tree
from benchmarks.builds.results import COLD_SCATTER, Row
from benchmarks.builds.torch import GFX, kept_torch
from rocm_wheels.base.host import Host
from tests.support.bazel import fresh_cache
from tests.support.files import write_tree


def measure_scatter(folder: Path, host: Host) -> Iterator[Row]:
    if not (torch := next(kept_torch(host).glob("*.whl"), None)):
        sys.exit("error: the case `scatter` needs the wheel that the case `torch` leaves. Run that first.")
    empty = Host(fresh_cache(folder / "cache"))
    python = torch.name.split("-")[-3].replace("cp3", "3.")
    flags = [f"--//config:torch=//local:{torch.name}", f"--//config:python={python}"]
    with ours_in(folder / "rules_rocm", empty.cache, "//wheels:torch-scatter", flags) as ours:
        local = write_tree(ours.bazel.workspace / "local", {"BUILD.bazel": 'exports_files(glob(["*.whl"]))\n'})
        shutil.copyfile(torch, local / torch.name)
        request = ours.request(GFX)
        cost = ours.build(GFX)
        with plain_tree(request, empty, folder / "ccache") as plain:
            baseline = plain.build()
            require_same_machine_code(ours.wheel(), plain.wheel(), GFX)
    yield Row(COLD_SCATTER, cost, baseline)
