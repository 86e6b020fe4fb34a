"""A seeded sample of a project's compile commands, which either side can run."""

import contextlib
import dataclasses
import json
import os
import random
import shlex
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.builds.measure import Cost, measure
from benchmarks.builds.plain import bare_ccache, with_plain_ccache
from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import remove_tree
from rocm_wheels.base.host import Host
from rocm_wheels.base.requests import BuildRequest
from rocm_wheels.building.linux.build_site import LinuxBuildSite
from rocm_wheels.building.linux.site import carry_out
from rocm_wheels.building.wheel import lay_out_inputs
from rocm_wheels.building.workspace import Workspace, open_workspace
from rocm_wheels.compiling.launcher.arguments import object_of
from rocm_wheels.compiling.launcher.recording import Step
from rocm_wheels.compiling.record import Call, passes, read_record
from rocm_wheels.compiling.tools import BIN, with_compilers
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox
from tests.support.files import write_tree

_SEED = 1
_HIT_ROUNDS = 20


class Sample:
    """Each cache has a name, under which it is kept in `folder`."""

    def __init__(self, request: BuildRequest, host: Host, workspace: Workspace, folder: Path, files: int) -> None:
        self._sdk, self._workspace, self._folder = request.rootfs.sdk, workspace, folder
        (self._recorded_target,) = request.gfx
        (recording := workspace.work / "recording").mkdir()
        lay_out_inputs(request, build := LinuxBuildSite(request, host, workspace))
        self._plan = build.plan()
        self._sandbox = build.sandbox_for(self._plan, recording=f"{layout.WORK}/recording")
        # As in a build with shards, a late step may fail on the placeholders.
        with contextlib.suppress(UserError):
            carry_out(self._plan, self._sandbox, workspace)
        # Each run mounts tools of its own.
        mounts = {inside: path for inside, path in self._sandbox.read_only.items() if inside != layout.TOOLS}
        self._sandbox = dataclasses.replace(self._sandbox, read_only=mounts)
        self._started = json.loads((workspace.tools / "launcher.json").read_bytes())["started"]
        steps: list[Step] = [json.loads(file.read_bytes()) for file in recording.glob("*.json")]
        compiles = sorted((step for step in steps if step["passes"]), key=_object)
        self._steps = _draw(compiles, files)
        self.share = len(self._steps) / len(compiles)
        hip = sum(map(_is_hip, self._steps))
        print(f"{len(self._steps)} of {len(compiles)} compiles, {hip} of them HIP", file=sys.stderr)

    def ours(self, cache: str) -> Sandbox:
        remove_tree(tools := self._folder / cache / "tools")
        (record := self._folder / cache / "compiles.jsonl").unlink(missing_ok=True)
        sandbox = with_compilers(
            self._sandbox.plus(environment=self._plan.environment),
            tools=tools,
            record=record,
            sdk=self._sdk,
            host=Host(self._folder / cache),
            jobs=self._workspace.status().jobs,
            cache="ccache",
            header_rules=self._plan.header_rules,
            finds_headers=True,
        )
        # As in a real build, the files that the build itself has generated are newer than its start.
        settings = json.loads((tools / "launcher.json").read_bytes()) | {"started": self._started}
        write_tree(tools, {"launcher.json": json.dumps(settings)})
        return sandbox

    def copy_cache(self, source: str, destination: str) -> None:
        remove_tree(self._folder / destination)
        shutil.copytree(self._folder / source, self._folder / destination)

    def plain(self, cache: str) -> Sandbox:
        return with_plain_ccache(self.ours(cache), self._sdk.llvm_bin, self._folder / cache / "plain")

    def passes(self, cache: str) -> list[Call]:
        """Of our latest run with that cache."""
        return passes(read_record(self._folder / cache / "compiles.jsonl"))

    def precompiled_headers(self) -> set[Path]:
        return set(self._workspace.work.glob("precompiled/**/*.[gp]ch"))

    def compile(self, sandbox: Sandbox, gfx: Sequence[str]) -> Cost:
        scripts = (_script(step, [f"{BIN}/{step['tool']}", *self._arguments(step, gfx)]) for step in self._steps)
        write_tree(self._workspace.work, {f"sample/{n:03}": f"#!/bin/sh -e\n{text}" for n, text in enumerate(scripts)})
        for step in self._steps:
            sandbox.on_host(_object(step)).unlink(missing_ok=True)
        return _measure(sandbox, 'ls sample/* | xargs -n 1 -P "$MAX_JOBS" env')

    def hit(self, sandbox: Sandbox, *, is_bare: bool) -> Cost:
        """Returns the mean cost of a compile, when they run one at a time and all are cached."""
        commands = [
            bare_ccache(self._sdk.llvm_bin, step["tool"], step["arguments"])
            if is_bare
            else [f"{BIN}/{step['tool']}", *step["arguments"]]
            for step in self._steps
        ]
        rounds = "".join(map(_script, self._steps, commands)) * _HIT_ROUNDS
        write_tree(self._workspace.work, {"hits.sh": "unset CCACHE_DISABLE\n" * is_bare + rounds})
        return _measure(sandbox, "sh -e hits.sh").times(1 / (len(commands) * _HIT_ROUNDS))

    def save_hip_objects(self, name: str) -> Path:
        with zipfile.ZipFile(path := self._folder / f"{name}.zip", "w") as archive:
            for step in filter(_is_hip, self._steps):
                archive.write(self._sandbox.on_host(_object(step)), _object(step))
        return path

    def _arguments(self, step: Step, gfx: Sequence[str]) -> list[str]:
        recorded = f"--offload-arch={self._recorded_target}"
        targets = [f"--offload-arch={target}" for target in gfx]
        return [word for argument in step["arguments"] for word in (targets if argument == recorded else [argument])]


@contextlib.contextmanager
def sample_of(request: BuildRequest, host: Host, folder: Path, files: int) -> Iterator[Sample]:
    with open_workspace(host.builds, "the sample", folder) as workspace:
        yield Sample(request, host, workspace, folder, files)


def _is_hip(step: Step) -> bool:
    return bool(step["passes"][0]["kind"] == "hip")


def _object(step: Step) -> str:
    return os.path.normpath(os.path.join(step["folder"], object_of(step["arguments"])))


def _draw(compiles: Sequence[Step], files: int) -> list[Step]:
    """Takes HIP files and others in the whole build's proportion."""
    chance = random.Random(_SEED)
    kinds = [[step for step in compiles if _is_hip(step) == is_hip] for is_hip in (True, False)]
    return [step for kind in kinds for step in chance.sample(kind, round(files * len(kind) / len(compiles)))]


def _script(step: Step, command: Sequence[str]) -> str:
    return f"cd {shlex.quote(step['folder'])}\n{shlex.join(command)}\n"


def _measure(sandbox: Sandbox, script: str) -> Cost:
    command = sandbox.command(["sh", "-c", script], layout.WORK)
    return measure(lambda: subprocess.run(command, check=True), with_servers=False)
