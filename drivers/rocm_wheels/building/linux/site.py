"""A step's sandbox on Linux, and running a plan in it."""

import contextlib
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.base.processes import run_logged
from rocm_wheels.base.requests import PrepareRequest, RootfsRequest
from rocm_wheels.building import sorted_folders
from rocm_wheels.building.failure import explain_failure
from rocm_wheels.building.patches import apply_patches
from rocm_wheels.building.site import write_files
from rocm_wheels.building.workspace import Workspace, open_workspace
from rocm_wheels.recipes.plan import Plan, load_recipe
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.archives import unpack_together
from rocm_wheels.sandbox.bubblewrap import Sandbox
from rocm_wheels.sandbox.rootfs import open_rootfs
from rocm_wheels.stacks.checkouts.copying import copy_checked

# Without these, compilers and archivers read the clock, and scripts walk their sets in a random order.
_REPEATABLE = {"SOURCE_DATE_EPOCH": str(layout.FIXED_TIME), "PYTHONHASHSEED": "0", "PERL_HASH_SEED": "0"}
_PYTHON_START_UP = "python-start-up"


@dataclass(frozen=True)
class LinuxSite:
    workspace: Workspace
    sandbox: Sandbox

    @classmethod
    def enter(
        cls, rootfs: RootfsRequest, host: Host, workspace: Workspace, *, label: str, disk_gib: int
    ) -> "LinuxSite":
        sandbox = open_rootfs(rootfs, host, label=label, work_gib=host.build_gib or disk_gib)
        return cls(workspace, sandbox.plus(writable={layout.WORK: workspace.work}))

    @property
    def source(self) -> Path:
        return self.workspace.source

    def unpack(self, archives: Sequence[Path], folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        unpack_together(archives, folder)

    def copy_listed(self, checkout: Path, manifest: Mapping[str, str]) -> None:
        for name, value in manifest.items():
            copy_checked(checkout / name, self.source / name, value)

    def apply_patches(self, patches: Sequence[Path], revision: str) -> None:
        apply_patches(self.sandbox, patches, revision)

    def run_preparation(self, request: PrepareRequest) -> None:
        carry_out(load_recipe(request.recipe).prepare(request.rootfs.sdk, self.source), self.sandbox, self.workspace)


@contextlib.contextmanager
def open_for_preparing(request: PrepareRequest, host: Host, output: Path) -> Iterator[LinuxSite]:
    disk_gib = load_recipe(request.recipe).DISK_GIB
    with open_workspace(host.builds, request.label, output) as workspace:
        workspace.report("unpacking the toolchain")
        yield LinuxSite.enter(request.rootfs, host, workspace, label=request.label, disk_gib=disk_gib)


def write_shell(sandbox: Sandbox, workspace: Workspace) -> None:
    """Writes the script that opens a shell in the build's sandbox, for debugging a failure."""
    shell = shlex.join(sandbox.command(["/bin/bash"], layout.SOURCE))
    workspace.shell.write_text(f'#!/bin/sh\nexec {shell} "$@"\n', encoding="utf-8")
    workspace.shell.chmod(0o755)


def carry_out(plan: Plan, sandbox: Sandbox, workspace: Workspace) -> None:
    sandbox = sandbox.plus(environment={**_REPEATABLE, **plan.environment})
    python_path = [sandbox.environment.get("PYTHONPATH"), f"{layout.WORK}/{_PYTHON_START_UP}"]
    sandbox = sandbox.plus(environment={"PYTHONPATH": ":".join(filter(None, python_path))})
    start_up = {f"{_PYTHON_START_UP}/sitecustomize.py": Path(sorted_folders.__file__).read_text(encoding="utf-8")}
    write_files({**start_up, **plan.files}, workspace.work)
    write_shell(sandbox, workspace)
    for argv in plan.commands:
        if status := run_logged(sandbox.command(argv, layout.SOURCE), workspace.log, shown=argv):
            raise UserError(explain_failure(workspace, status))
