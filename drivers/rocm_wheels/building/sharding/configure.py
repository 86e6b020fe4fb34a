"""Runs upstream's build with compilers that only record their commands, and divides those among the shards."""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.building.checks import check_torch
from rocm_wheels.building.linux.build_site import LinuxBuildSite
from rocm_wheels.building.linux.site import carry_out
from rocm_wheels.building.sharding.dealing import Costs, deal
from rocm_wheels.building.sharding.requests import HOST, PASSES_MEMBER, SETTINGS_MEMBER, ConfigureRequest
from rocm_wheels.building.sharding.tree import Tree, list_files, list_folders
from rocm_wheels.building.wheel import lay_out_inputs
from rocm_wheels.building.workspace import open_workspace
from rocm_wheels.compiling.launcher.recording import Step
from rocm_wheels.compiling.launcher.replay import RecordedPass
from rocm_wheels.sandbox import layout

_RECORDING = "recording"
_NO_PART_OF_THE_TREE = (_RECORDING, "dist", "precompiled", "pycache")
# These differ between machines or runs, and no compiler reads them.
_UNSTEADY_VARIABLES = ("MAKEFLAGS", "MFLAGS", "OLDPWD", "_")


def configure(request: ConfigureRequest, host: Host, common: Path) -> None:
    label = request.build.label
    check_torch(request.build)
    costs = Costs(request.costs)
    with open_workspace(host.builds, label, common) as workspace:
        (recording := workspace.work / _RECORDING).mkdir()
        build = LinuxBuildSite(request.build, host, workspace)
        lay_out_inputs(request.build, build)
        plan = build.plan()
        sandbox = build.sandbox_for(plan, recording=f"{layout.WORK}/{_RECORDING}")
        original = list_files(workspace.work, _NO_PART_OF_THE_TREE)
        workspace.report("recording its compiles")
        try:
            carry_out(plan, sandbox, workspace)
        except UserError as error:
            # A build step that needs real objects fails here. If the error is real, the final build reports it.
            print(f"note: {error}\nThe compiles that would follow are left to the build step.", file=sys.stderr)

        workspace.report("packing the shards")
        tree = Tree(sandbox, list_files(workspace.work, _NO_PART_OF_THE_TREE))
        steps: list[Step] = [json.loads(file.read_bytes()) for file in sorted(recording.glob("*.json"))]
        by_kind = defaultdict(list)
        for recorded in _passes(steps, sandbox.environment):
            # A GPU target that the project added itself goes to the host's shards.
            by_kind[target if (target := recorded["fields"]["target"]) in request.shards else HOST].append(recorded)
        dealt: dict[Path, list[RecordedPass]] = {}
        for kind, shards in request.shards.items():
            dealt |= deal(by_kind[kind], shards, costs)
            for shard in shards:
                _pack_shard(tree, dealt.get(shard, []), costs, shard)
        settings = json.dumps({"header_rules": list(plan.header_rules) if request.build.precompile_headers else []})
        written = tree.stand_ins(original) | {SETTINGS_MEMBER: settings.encode()}
        tree.pack(tree.common_in_reach(original) | list_folders(workspace.work, _NO_PART_OF_THE_TREE), written, common)
        files, passes = sum(bool(step["passes"]) for step in steps), sum(map(len, dealt.values()))
        print(f"{label}: recorded {files} compiles, as {passes} passes in {len(dealt)} shards", file=sys.stderr)


def _passes(steps: Sequence[Step], given: Mapping[str, str]) -> Iterator[RecordedPass]:
    """Yields the recorded passes without the variables in `given`, which each shard sets for its own machine."""
    for step in steps:
        environment = {
            name: value
            for name, value in step["environment"].items()
            # Leave out the GPU list too: only the build system reads it, and a pass has its target as a flag.
            if given.get(name) != value and name not in _UNSTEADY_VARIABLES and "gfx" not in value
        }
        for fields in step["passes"]:
            yield RecordedPass(folder=step["folder"], environment=environment, fields=fields)


def _pack_shard(tree: Tree, passes: Sequence[RecordedPass], costs: Costs, output: Path) -> None:
    if not passes:
        output.write_bytes(b"")
        return
    needs = [tree.needed_by(recorded["folder"], recorded["fields"]["arguments"]) for recorded in passes]
    texts = [json.dumps(recorded, sort_keys=True) for recorded in passes]
    ranks = [(-costs.of(recorded), -tree.size(names)) for recorded, names in zip(passes, needs, strict=True)]
    longest_first = sorted(set(zip(ranks, texts, strict=True)))
    listing = f"[{','.join(text for _, text in longest_first)}]"
    tree.pack(set().union(*needs), {PASSES_MEMBER: listing.encode()}, output)
