"""One step's folders, and running a plan in them."""

import contextlib
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.base.files import locked, remove_tree
from rocm_wheels.base.host import Host
from rocm_wheels.base.requests import RootfsRequest
from rocm_wheels.building.failure import first_error
from rocm_wheels.building.workspace import Workspace, open_workspace
from rocm_wheels.recipes.plan import Plan
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.windows.limits import REFUSAL
from rocm_wheels.sandbox.windows.machine import Machine
from rocm_wheels.sandbox.windows.places import Places, short_name, work_root

_MAX_LINE_LENGTH = 300
_ALWAYS = {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1", "SOURCE_DATE_EPOCH": str(layout.FIXED_TIME)}


@dataclass(frozen=True)
class Step:
    label: str
    machine: Machine
    root: Path
    places: Places
    workspace: Workspace

    def own_environment(self) -> dict[str, str]:
        """Keeps programs out of the user's profile, and away from the settings there."""
        names = ("APPDATA", "LOCALAPPDATA", "TEMP", "TMP", "USERPROFILE")
        return _ALWAYS | {"USERNAME": "builder"} | dict.fromkeys(names, str(self.places.temporary))

    def carry_out(self, plan: Plan, environment: Mapping[str, str]) -> None:
        # Two names that differ in case are one variable, and the later one wins.
        merged = {name.upper(): (name, value) for name, value in [*environment.items(), *plan.environment.items()]}
        environment = self.own_environment() | dict(merged.values())
        for name, text in plan.files.items():
            (path := self.places.work / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", newline="\n")
        for program, *arguments in plan.commands:
            # Look the program up in the build's PATH, since Windows would search the driver's own.
            argv = [shutil.which(program, path=merged["PATH"][1]) or program, *arguments]
            with self.workspace.log.open("a", encoding="utf-8") as log:
                print("+", subprocess.list2cmdline(argv), file=log, flush=True)
                status = subprocess.call(
                    argv, cwd=self.places.source, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )
            if status:
                raise UserError(self._failure())

    def _failure(self) -> str:
        lines = list(filter(str.strip, self.workspace.log.read_text(encoding="utf-8", errors="replace").splitlines()))
        reasons = [line.removeprefix(REFUSAL) for line in lines if line.startswith(REFUSAL)][:1]
        reasons = reasons or [line[:_MAX_LINE_LENGTH] for line in first_error(lines)]
        headline = f"{self.label} failed while {self.workspace.status().phase}:"
        return "\n".join([headline, *(f"    {printable(line)}" for line in reasons), self.where_to_look()])

    def where_to_look(self) -> str:
        return f"Full log: {self.workspace.log}\nIts files: {self.places.work}"


@contextlib.contextmanager
def open_step(request: RootfsRequest, host: Host, *, label: str, purpose: str, output: Path) -> Iterator[Step]:
    """Yields a step with an empty work folder, which is removed on success and kept for debugging on failure."""
    if request.isolation != "none":
        raise UserError(f"{label} asks for the isolation {request.isolation}, which Windows lacks. Ask for none.")
    machine = Machine(host)
    root = work_root(machine)
    places = Places(root / short_name(label, purpose))
    with open_workspace(host.builds, label, output) as workspace, locked(places.work.with_suffix(".lock")):
        remove_tree(places.work)
        places.source.mkdir(parents=True)
        places.temporary.mkdir()
        yield Step(label, machine, root, places, workspace)
        # MSVC's helpers and virus scanners keep files open for a while. That must not fail a finished build.
        with contextlib.suppress(OSError):
            remove_tree(places.work)
