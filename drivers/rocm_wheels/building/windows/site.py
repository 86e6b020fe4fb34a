"""A step's folders on Windows, and running a plan in them."""

import contextlib
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.errors import UserError, printable, without_colours
from rocm_wheels.base.files import locked, remove_tree
from rocm_wheels.base.host import Host
from rocm_wheels.base.processes import run, run_logged
from rocm_wheels.base.requests import PrepareRequest, RootfsRequest
from rocm_wheels.building.failure import first_error, telling_lines
from rocm_wheels.building.site import write_files
from rocm_wheels.building.workspace import Workspace, open_workspace
from rocm_wheels.recipes.plan import Plan
from rocm_wheels.recipes.windows import torch
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.windows.limits import REFUSAL
from rocm_wheels.sandbox.windows.machine import Machine
from rocm_wheels.sandbox.windows.places import Places, short_name, work_root
from rocm_wheels.sandbox.windows.trees import copy_links, unpack_tree
from rocm_wheels.stacks.checkouts.copying import copy_checked
from rocm_wheels.stacks.manifests import LINK

_MAX_LINE_LENGTH = 300
_ALWAYS = {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "SOURCE_DATE_EPOCH": str(layout.FIXED_TIME)}


@dataclass(frozen=True)
class WindowsSite:
    label: str
    machine: Machine
    root: Path
    places: Places
    workspace: Workspace

    @property
    def source(self) -> Path:
        return self.places.source

    def unpack(self, archives: Sequence[Path], folder: Path) -> None:
        unpack_tree(archives, folder)

    def copy_listed(self, checkout: Path, manifest: Mapping[str, str]) -> None:
        links = {}
        for name, value in manifest.items():
            if value.startswith(LINK):
                links[self.source / name] = value.removeprefix(LINK)
            else:
                copy_checked(checkout / name, self.source / name, value)
        copy_links(self.source, links, shutil.copy)

    def apply_patches(self, patches: Sequence[Path], revision: str) -> None:
        """Uses `git apply`, as Windows has no `patch`. It too allows no fuzz, and applies all of a patch or nothing."""
        # Hide any enclosing repository. In one, git takes paths from its top and skips those outside this folder.
        alone = {"GIT_CEILING_DIRECTORIES": str(self.places.work), "GIT_CONFIG_NOSYSTEM": "1"}
        for patch in patches:
            git = self.machine.git()
            result = run(
                [git, "-c", "core.longpaths=true", "-c", "core.symlinks=false", "apply", "--whitespace=nowarn"],
                stdin=patch.read_bytes().removesuffix(b"\n") + b"\n",
                cwd=self.source,
                environment=self.machine.bare_environment() | self.own_environment() | alone,
            )
            if result.status:
                headline = (
                    f"the patch {patch.name} does not fit {revision}. "
                    "Make it anew against that source, with `git diff`, or remove it from `patches`."
                )
                raise UserError("\n  ".join([headline, *map(printable, result.errors.splitlines())]))

    def run_preparation(self, request: PrepareRequest) -> None:
        if request.recipe == "torch":
            self.carry_out(torch.prepare(sys.executable, self.source), self.machine.bare_environment())

    def own_environment(self) -> dict[str, str]:
        """Keeps programs out of the user's profile, and away from the settings there."""
        names = ("APPDATA", "LOCALAPPDATA", "TEMP", "TMP", "USERPROFILE")
        return _ALWAYS | {"USERNAME": "builder"} | dict.fromkeys(names, str(self.places.temporary))

    def carry_out(self, plan: Plan, environment: Mapping[str, str]) -> None:
        # Two names that differ in case are one variable, and the later one wins.
        merged = {name.upper(): (name, value) for name, value in [*environment.items(), *plan.environment.items()]}
        environment = self.own_environment() | dict(merged.values())
        write_files(plan.files, self.places.work)
        for program, *arguments in plan.commands:
            # Look the program up in the build's PATH, since Windows would search the driver's own.
            argv = [shutil.which(program, path=merged["PATH"][1]) or program, *arguments]
            if run_logged(argv, self.workspace.log, shown=argv, environment=environment, cwd=self.source):
                raise UserError(self._failure())

    def _failure(self) -> str:
        lines = telling_lines(without_colours(self.workspace.log.read_text(encoding="utf-8", errors="replace")))
        reasons = [line.removeprefix(REFUSAL) for line in lines if line.startswith(REFUSAL)][:1]
        reasons = reasons or [line[:_MAX_LINE_LENGTH] for line in first_error(lines)]
        headline = f"{self.label} failed while {self.workspace.status().phase}:"
        return "\n".join([headline, *(f"    {printable(line)}" for line in reasons), self.where_to_look()])

    def where_to_look(self) -> str:
        return f"Full log: {self.workspace.log}\nIts files: {self.places.work}"


@contextlib.contextmanager
def open_site(request: RootfsRequest, host: Host, *, label: str, purpose: str, output: Path) -> Iterator[WindowsSite]:
    """Yields a site with an empty work folder, which is removed on success and kept for debugging on failure."""
    if request.isolation != "none":
        raise UserError(f"{label} asks for the isolation {request.isolation}, which Windows lacks. Ask for none.")
    machine = Machine(host)
    root = work_root(machine)
    places = Places(root / short_name(label, purpose))
    with open_workspace(host.builds, label, output) as workspace, locked(places.work.with_suffix(".lock")):
        remove_tree(places.work)
        places.source.mkdir(parents=True)
        places.temporary.mkdir()
        yield WindowsSite(label, machine, root, places, workspace)
        # MSVC's helpers and virus scanners keep files open for a while. That must not fail a finished build.
        with contextlib.suppress(OSError):
            remove_tree(places.work)


def open_for_preparing(request: PrepareRequest, host: Host, output: Path) -> AbstractContextManager[WindowsSite]:
    if request.series or request.recipe == "debian_torch":
        raise UserError(f"{request.label}: Debian's source is for Linux. Give a checkout of upstream's.")
    return open_site(request.rootfs, host, label=request.label, purpose="prepare", output=output)
