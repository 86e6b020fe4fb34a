"""Builds one wheel, or one install prefix, from a prepared source tree."""

import shutil
import sys
import tarfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import parse_wheel_filename

from rocm_wheels.base.build_record import BuildRecord, build_record_file, without_values
from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.base.records import to_json
from rocm_wheels.base.requests import BuildRequest, name_file, real_name
from rocm_wheels.building.checks import check_sdk_serves_targets, check_torch_has_rocm, only_wheel
from rocm_wheels.building.failure import where_to_look
from rocm_wheels.building.placeholders.copies import watching_copies
from rocm_wheels.building.placeholders.guard import listed, noting_openings, openings, refuse_misuse
from rocm_wheels.building.placeholders.text import WAY_OUT, find_placeholders
from rocm_wheels.building.runner import carry_out
from rocm_wheels.building.workspace import Workspace, open_workspace
from rocm_wheels.compiling.jobs import measure_machine
from rocm_wheels.compiling.record import read_record
from rocm_wheels.compiling.remote_cache.compiles import shared_compiles
from rocm_wheels.compiling.report import describe_build
from rocm_wheels.compiling.shard_results import with_results
from rocm_wheels.compiling.tools import with_compilers
from rocm_wheels.recipes.plan import Plan, Project, Unpacked, Wheel, load_recipe
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.archives import pack, unpack_together
from rocm_wheels.sandbox.bubblewrap import Sandbox
from rocm_wheels.sandbox.rootfs import open_rootfs
from rocm_wheels.sandbox.venv import make_venv, wheel_mounts

# Build the wheel uncompressed. The finish step compresses it later, on every core.
_STORED = {"home/.pydistutils.cfg": "[bdist_wheel]\ncompression = stored\n"}


@dataclass(frozen=True)
class Inputs:
    """What was found in the source tree before any build ran in it."""

    placeholders: Sequence[str]


@dataclass(frozen=True)
class Build:
    """A build that is set up and ready to run."""

    plan: Plan
    sandbox: Sandbox
    placeholders: Sequence[str]


def build_wheel(request: BuildRequest, host: Host, output: Path) -> None:
    with (
        open_workspace(host.builds, request.label, output) as workspace,
        shared_compiles(host, request.compile_cache, workspace.folder / "shared", label=request.label) as shared,
    ):
        build = set_up_build(request, host, workspace)
        sandbox = shared.enter(with_results(build.sandbox, request.shards, request.label))
        run_build(request, replace(build, sandbox=sandbox), workspace, output)


def run_build(request: BuildRequest, build: Build, workspace: Workspace, output: Path) -> None:
    plan = watching_copies(build.plan, build.sandbox, request.rootfs.sdk) if build.placeholders else build.plan
    workspace.report("building")
    set_up = time.time()
    try:
        with noting_openings(workspace.source, build.placeholders, workspace.openings):
            carry_out(replace(plan, files={**_STORED, **plan.files}), build.sandbox, workspace)
    except UserError as error:
        opened = openings(workspace.openings, build.placeholders)
        if not opened or any(call.status for call in read_record(workspace.record)):
            raise
        hint = f"It had only a placeholder of {listed(opened)}. Does it read one? {WAY_OUT}"
        raise UserError(f"{error}\n{hint}") from error

    if plan.installs_prefix:
        pack(build.sandbox.on_host(layout.PREFIX), output)
    else:
        wheel = _only_wheel(request, plan, workspace)
        refuse_misuse(f"the build of {request.label}", build.placeholders, workspace.openings, wheel)
        name_file(output).write_text(wheel.name, encoding="utf-8")
        build_record_file(output).write_text(to_json(_build_record(request, plan)), encoding="utf-8")
        shutil.move(wheel, output)
    report = describe_build(
        request.label,
        read_record(workspace.record),
        started=workspace.status().started,
        set_up=set_up,
        finished=time.time(),
        expect_hip=request.compile_cache != "off" and bool(request.gfx) and plan.expects_hip,
    )
    print(report, file=sys.stderr)


def set_up_build(request: BuildRequest, host: Host, workspace: Workspace, *, recording: str = "") -> Build:
    sandbox = enter_rootfs(request, host, workspace)
    return plan_build(request, host, workspace, sandbox, lay_out_inputs(request, sandbox), recording=recording)


def enter_rootfs(request: BuildRequest, host: Host, workspace: Workspace) -> Sandbox:
    check_torch_has_rocm(request)
    workspace.report("setting up", host.jobs or measure_machine().jobs)
    sandbox = open_rootfs(request.rootfs, host, label=request.label, work_gib=load_recipe(request.recipe).DISK_GIB)
    check_sdk_serves_targets(request.rootfs.sdk, request.gfx, sandbox)
    return sandbox.plus(writable={layout.WORK: workspace.work}, read_only=wheel_mounts(request.wheels))


def lay_out_inputs(request: BuildRequest, sandbox: Sandbox) -> Inputs:
    with tarfile.open(request.source) as source:
        source.extractall(sandbox.on_host(layout.SOURCE), filter="data")
    make_venv(sandbox, request.rootfs.sdk, request.wheels, with_build_tools=True)
    for role, archive in request.archives.items():
        (folder := sandbox.on_host(f"{layout.UNPACKED}/{role}")).mkdir(parents=True)
        unpack_together([archive], folder)
    return Inputs(find_placeholders(sandbox.on_host(layout.SOURCE)))


def plan_build(
    request: BuildRequest,
    host: Host,
    workspace: Workspace,
    sandbox: Sandbox,
    inputs: Inputs,
    *,
    keeps_tree: bool = False,
    recording: str = "",
) -> Build:
    plan = load_recipe(request.recipe).build(_project(request, sandbox, inputs))
    sandbox = with_compilers(
        sandbox,
        tools=workspace.tools,
        record=workspace.record,
        sdk=request.rootfs.sdk,
        host=host,
        jobs=workspace.status().jobs,
        cache=request.compile_cache,
        header_rules=plan.header_rules,
        split=request.split_compiles,
        keeps_tree=keeps_tree,
        recording=recording,
    )
    return Build(plan, sandbox, inputs.placeholders)


def _project(request: BuildRequest, sandbox: Sandbox, inputs: Inputs) -> Project:
    sdk = request.rootfs.sdk
    wheels: dict[str, Wheel] = {}
    for file in wheel_mounts(request.wheels):
        name, version, _, _ = parse_wheel_filename(Path(file).name)
        wheels[name] = Wheel(str(version), file)
    archives = {role: Unpacked(file.name, f"{layout.UNPACKED}/{role}") for role, file in request.archives.items()}
    return Project(
        sdk=sdk,
        gfx=request.gfx,
        env=request.env,
        config_settings=request.config_settings,
        source=sandbox.on_host(layout.SOURCE),
        sdk_folder=sandbox.on_host(sdk.rocm_path),
        options=request.options,
        wheels=wheels,
        archives=archives,
        has_placeholders=bool(inputs.placeholders),
    )


def _build_record(request: BuildRequest, plan: Plan) -> BuildRecord:
    return BuildRecord(
        environment=without_values(plan.environment, request.env),
        settings=request.config_settings,
        inputs=sorted([*map(real_name, request.wheels), *(archive.name for archive in request.archives.values())]),
        required_members=plan.required_members,
    )


def _only_wheel(request: BuildRequest, plan: Plan, workspace: Workspace) -> Path:
    dist = layout.on_host(workspace.work, layout.DIST)
    hint = where_to_look(workspace)
    return only_wheel(request.label, dist, plan.required_members, dist_name=layout.DIST, where_to_look=hint)
