"""What a build needs on Linux beside its sandbox: the compilers with their caches, and the placeholders' guard."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import parse_wheel_filename

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.base.requests import BuildRequest
from rocm_wheels.building.checks import check_sdk_serves_targets, check_torch_loads
from rocm_wheels.building.failure import where_to_look
from rocm_wheels.building.linux.site import LinuxSite, carry_out
from rocm_wheels.building.placeholders.copies import watching_copies
from rocm_wheels.building.placeholders.guard import listed, noting_openings, openings, refuse_misuse
from rocm_wheels.building.placeholders.text import WAY_OUT, find_placeholders
from rocm_wheels.building.reporting import report_build
from rocm_wheels.building.workspace import Workspace, open_workspace
from rocm_wheels.compiling.jobs import measure_machine
from rocm_wheels.compiling.record import read_record
from rocm_wheels.compiling.remote_cache.compiles import SharedCompiles, shared_compiles
from rocm_wheels.compiling.shard_results import with_results
from rocm_wheels.compiling.tools import with_compilers
from rocm_wheels.recipes.plan import Plan, Project, Unpacked, Wheel, load_recipe
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox
from rocm_wheels.sandbox.bytecode import seed_bytecode
from rocm_wheels.sandbox.store import Store
from rocm_wheels.sandbox.venv import make_venv, wheel_mounts

# Build the wheel uncompressed. The finish step compresses it later, on every core.
_STORED = {"home/.pydistutils.cfg": "[bdist_wheel]\ncompression = stored\n"}


class LinuxBuildSite:
    def __init__(
        self,
        request: BuildRequest,
        host: Host,
        workspace: Workspace,
        shared: SharedCompiles | None = None,
        *,
        keeps_tree: bool = False,
    ) -> None:
        self._request, self._host, self._workspace = request, host, workspace
        self._shared, self._keeps_tree = shared, keeps_tree
        workspace.report("setting up", host.jobs or measure_machine().jobs)
        disk_gib = load_recipe(request.recipe).DISK_GIB
        self.site = LinuxSite.enter(request.rootfs, host, workspace, label=request.label, disk_gib=disk_gib)
        check_sdk_serves_targets(request.rootfs.sdk, request.gfx, self.site.sandbox)
        self._sandbox = self.site.sandbox.plus(read_only=wheel_mounts(request.wheels))
        self.dist, self.prefix, self.unpacked = map(
            self._sandbox.on_host, (layout.DIST, layout.PREFIX, layout.UNPACKED)
        )
        self.placeholders: Sequence[str] = ()
        self._set_up = 0.0

    def install_wheels(self) -> None:
        seed_bytecode(self._sandbox, self._request.rootfs.sdk, Store(self._host.cache).packages)
        make_venv(self._sandbox, self._request.rootfs.sdk, self._request.wheels, with_build_tools=True)
        check_torch_loads(self._request, self._sandbox)

    def plan(self, placeholders: Sequence[str] | None = None) -> Plan:
        """A tree that an earlier build ran in also holds copies of the placeholders, so its owner must name them."""
        request, sdk = self._request, self._request.rootfs.sdk
        self.placeholders = find_placeholders(self.site.source) if placeholders is None else placeholders
        wheels: dict[str, Wheel] = {}
        for file in wheel_mounts(request.wheels):
            name, version, _, _ = parse_wheel_filename(Path(file).name)
            wheels[name] = Wheel(str(version), file)
        project = Project(
            sdk=sdk,
            gfx=request.gfx,
            env=request.env,
            config_settings=request.config_settings,
            source=self.site.source,
            sdk_folder=self._sandbox.on_host(sdk.rocm_path),
            options=request.options,
            wheels=wheels,
            archives={role: Unpacked(it.name, f"{layout.UNPACKED}/{role}") for role, it in request.archives.items()},
            has_placeholders=bool(self.placeholders),
        )
        return load_recipe(request.recipe).build(project)

    def sandbox_for(self, plan: Plan, *, recording: str = "") -> Sandbox:
        """Returns the sandbox with the compilers in it. With `recording`, they only write their commands there."""
        return with_compilers(
            self._sandbox,
            tools=self._workspace.tools,
            record=self._workspace.record,
            sdk=self._request.rootfs.sdk,
            host=self._host,
            jobs=self._workspace.status().jobs,
            cache=self._request.compile_cache,
            header_rules=plan.header_rules if self._request.precompile_headers else (),
            finds_headers=self._request.precompile_headers,
            split=self._request.split_compiles,
            keeps_tree=self._keeps_tree,
            recording=recording,
        )

    def run(self, plan: Plan) -> None:
        request, workspace = self._request, self._workspace
        sandbox = with_results(self.sandbox_for(plan), request.shards, request.label)
        sandbox = self._shared.enter(sandbox) if self._shared else sandbox
        plan = watching_copies(plan, sandbox, request.rootfs.sdk) if self.placeholders else plan
        self._set_up = time.time()
        try:
            with noting_openings(workspace.source, self.placeholders, workspace.openings):
                carry_out(replace(plan, files={**_STORED, **plan.files}), sandbox, workspace)
        except UserError as error:
            opened = openings(workspace.openings, self.placeholders)
            if not opened or any(call.status for call in read_record(workspace.record)):
                raise
            hint = f"It had only a placeholder of {listed(opened)}. Does it read one? {WAY_OUT}"
            raise UserError(f"{error}\n{hint}") from error

    def check(self, wheel: Path) -> None:
        refuse_misuse(f"the build of {self._request.label}", self.placeholders, self._workspace.openings, wheel)

    def portable(self, value: str) -> str:
        return value

    def where_to_look(self) -> str:
        return where_to_look(self._workspace)

    def report(self, plan: Plan) -> None:
        request = self._request
        expect_hip = request.compile_cache != "off" and bool(request.gfx) and plan.expects_hip
        report_build(self._workspace, set_up=self._set_up, expect_hip=expect_hip)


@contextlib.contextmanager
def open_for_building(request: BuildRequest, host: Host, output: Path) -> Iterator[LinuxBuildSite]:
    with (
        open_workspace(host.builds, request.label, output) as workspace,
        shared_compiles(host, request.compile_cache, workspace.folder / "shared", label=request.label) as shared,
    ):
        yield LinuxBuildSite(request, host, workspace, shared)
