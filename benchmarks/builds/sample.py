"""torch's cold ratio, from a seeded sample of its compile commands."""

import contextlib
import dataclasses
import json
import os
import random
import shlex
import subprocess
import sys
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.builds.comparison import require_same_machine_code
from benchmarks.builds.measure import Cost, measure
from benchmarks.builds.ours import ours_in
from benchmarks.builds.plain import with_plain_ccache
from benchmarks.builds.results import COLD_TORCH, Row
from benchmarks.builds.torch import GFX, TORCH
from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.building.linux.build_site import LinuxBuildSite
from rocm_wheels.building.linux.site import carry_out
from rocm_wheels.building.wheel import lay_out_inputs
from rocm_wheels.building.workspace import open_workspace
from rocm_wheels.compiling.launcher.arguments import object_of
from rocm_wheels.compiling.launcher.recording import Step
from rocm_wheels.compiling.tools import BIN, with_compilers
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox
from tests.support.bazel import fresh_cache
from tests.support.files import write_tree

_SEED = 1
_FILES = 48


def measure_sample(folder: Path) -> Iterator[Row]:
    host = Host(fresh_cache(folder / "cache"))
    with (
        ours_in(folder / "rules_rocm", host.cache, TORCH) as ours,
        open_workspace(host.builds, "the sample", folder) as workspace,
    ):
        request = ours.request(GFX)
        (recording := workspace.work / "recording").mkdir()
        lay_out_inputs(request, build := LinuxBuildSite(request, host, workspace))
        sandbox = build.sandbox_for(plan := build.plan(), recording=f"{layout.WORK}/recording")
        # As in a build with shards, a late step may fail on the placeholders.
        with contextlib.suppress(UserError):
            carry_out(plan, sandbox, workspace)
        steps: list[Step] = [json.loads(file.read_bytes()) for file in recording.glob("*.json")]
        compiles = sorted((step for step in steps if step["passes"]), key=_object)
        sample = _draw(compiles)
        print(f"{len(sample)} of {len(compiles)} compiles, {sum(map(_is_hip, sample))} of them HIP", file=sys.stderr)
        write_tree(workspace.work, {f"sample/{number:03}": _script(step) for number, step in enumerate(sample)})

        def with_empty_cache(name: str) -> Sandbox:
            return with_compilers(
                sandbox.plus(environment=plan.environment),
                tools=folder / name / "tools",
                record=folder / name / "compiles.jsonl",
                sdk=request.rootfs.sdk,
                host=Host(folder / name),
                jobs=workspace.status().jobs,
                cache="ccache",
                header_rules=plan.header_rules,
            )

        # The first run leaves the precompiled headers in the tree, and the second finds them there.
        first, second = (_compile(with_empty_cache(name), sample, folder / "ours.zip") for name in ("first", "second"))
        plain = with_plain_ccache(with_empty_cache("plain"), request.rootfs.sdk.llvm_bin, folder / "ccache")
        baseline = _compile(plain, sample, folder / "baseline.zip")
    require_same_machine_code(folder / "ours.zip", folder / "baseline.zip", GFX)
    print(f"Precompiling the headers took {first.cpu_seconds - second.cpu_seconds:.0f} s of CPU.", file=sys.stderr)
    share = len(sample) / len(compiles)
    with_its_share = dataclasses.replace(
        first,
        seconds=second.seconds + share * (first.seconds - second.seconds),
        cpu_seconds=second.cpu_seconds + share * (first.cpu_seconds - second.cpu_seconds),
    )
    yield Row(COLD_TORCH, with_its_share, baseline)


def _is_hip(step: Step) -> bool:
    return bool(step["passes"][0]["kind"] == "hip")


def _object(step: Step) -> str:
    return os.path.normpath(os.path.join(step["folder"], object_of(step["arguments"])))


def _draw(compiles: Sequence[Step]) -> list[Step]:
    """Takes HIP files and others in the whole build's proportion."""
    chance = random.Random(_SEED)
    kinds = [[step for step in compiles if _is_hip(step) == is_hip] for is_hip in (True, False)]
    return [step for kind in kinds for step in chance.sample(kind, round(_FILES * len(kind) / len(compiles)))]


def _script(step: Step) -> str:
    command = shlex.join([f"{BIN}/{step['tool']}", *step["arguments"]])
    return f"#!/bin/sh -e\nrm -f {shlex.quote(_object(step))}\ncd {shlex.quote(step['folder'])}\nexec {command}\n"


def _compile(sandbox: Sandbox, sample: Sequence[Step], objects: Path) -> Cost:
    command = sandbox.command(["sh", "-c", 'ls sample/* | xargs -n 1 -P "$MAX_JOBS" env'], layout.WORK)
    cost = measure(lambda: subprocess.run(command, check=True), with_servers=False)
    with zipfile.ZipFile(objects, "w") as archive:
        for step in filter(_is_hip, sample):
            archive.write(sandbox.on_host(_object(step)), _object(step))
    return cost
