"""Runs one shard's compiler passes, and outputs the compile cache entries that they produce."""

import json
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import zstandard

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.base.host import Host
from rocm_wheels.building.failure import first_error
from rocm_wheels.building.sharding.requests import PASSES_MEMBER, SETTINGS_MEMBER, RecordRequest, ShardRequest
from rocm_wheels.building.workspace import open_workspace
from rocm_wheels.compiling.jobs import measure_machine
from rocm_wheels.compiling.record import read_record
from rocm_wheels.compiling.remote_cache.compiles import shared_compiles
from rocm_wheels.compiling.shard_results import collecting_results, pack_results, shard_record
from rocm_wheels.compiling.tools import with_compilers
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox
from rocm_wheels.sandbox.rootfs import open_rootfs

_WORK_GIB = 2


def compile_shard(request: ShardRequest, host: Host, output: Path) -> None:
    if not request.own.stat().st_size:
        output.write_bytes(b"")
        return
    jobs = host.jobs or measure_machine().jobs
    with open_workspace(host.builds, request.label, output) as workspace:
        workspace.report("setting up", jobs)
        sandbox = open_rootfs(request.rootfs, host, label=request.label, work_gib=_WORK_GIB)
        sandbox = sandbox.plus(writable={layout.WORK: workspace.work})
        for archive in (request.common, request.own):
            _unpack(archive, sandbox)
        settings = json.loads((workspace.work / SETTINGS_MEMBER).read_bytes())
        sandbox = with_compilers(
            sandbox,
            tools=workspace.tools,
            record=workspace.record,
            sdk=request.rootfs.sdk,
            host=host,
            jobs=jobs,
            cache="ccache",
            header_rules=settings["header_rules"],
        )
        sandbox = collecting_results(sandbox)

        workspace.report("compiling")
        (fetched := workspace.folder / "fetched").mkdir()
        with (
            shared_compiles(host, "ccache", workspace.folder / "shared", label=request.label, copies=fetched) as shared,
            workspace.log.open("wb") as log,
        ):
            replay = [f"{layout.TOOLS}/replay", f"{layout.WORK}/{PASSES_MEMBER}"]
            command = shared.enter(sandbox).command(replay, layout.WORK)
            status = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
        lines = workspace.log.read_text(encoding="utf-8", errors="replace").splitlines()
        excerpt = "".join(f"\n    {printable(line)}" for line in first_error(lines))
        if status:
            raise UserError(f"{request.label} was stopped, with the status {status}. Build again.{excerpt}")
        if failed := sum(bool(call.status) for call in read_record(workspace.record)):
            print(f"note: {request.label} leaves {failed} failed passes to the build step:{excerpt}", file=sys.stderr)
        pack_results(sandbox, workspace.record, fetched, output)
        shutil.rmtree(fetched)


def join_records(request: RecordRequest, output: Path) -> None:
    """Writes the shards' compiles as one compiles.jsonl, for --//config:shard_costs."""
    calls = (call for archive in request.results for call in shard_record(archive))
    output.write_text("".join(f"{json.dumps(asdict(call))}\n" for call in calls), encoding="utf-8")


def _unpack(archive: Path, sandbox: Sandbox) -> None:
    """Runs tar in the sandbox: it is much faster than Python's, and a link cannot make it write outside."""
    command = sandbox.command(["tar", "--extract", "--no-same-owner", "--file=-"], layout.WORK)
    with subprocess.Popen(command, stdin=subprocess.PIPE) as tar, zstandard.open(archive, "rb") as content:
        assert tar.stdin
        shutil.copyfileobj(content, tar.stdin)
    if tar.returncode:
        raise UserError(f"cannot unpack {archive}. Is the disk full?")
