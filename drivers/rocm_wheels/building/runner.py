"""Carries out a recipe's plan."""

import shlex
import subprocess
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.building import sorted_folders
from rocm_wheels.building.failure import explain_failure
from rocm_wheels.building.workspace import Workspace
from rocm_wheels.recipes.plan import Plan
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox

# Without these, compilers and archivers read the clock, and scripts walk their sets in a random order.
_REPEATABLE = {"SOURCE_DATE_EPOCH": str(layout.FIXED_TIME), "PYTHONHASHSEED": "0", "PERL_HASH_SEED": "0"}
_PYTHON_START_UP = "python-start-up"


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
    for name, text in {**start_up, **plan.files}.items():
        path = workspace.work / name
        # Leave an unchanged file alone: in a kept tree, a new mtime would rebuild all that depends on it.
        if path.is_file() and path.read_bytes() == text.encode():
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_text(text, encoding="utf-8")
    write_shell(sandbox, workspace)
    for argv in plan.commands:
        with workspace.log.open("a", encoding="utf-8") as log:
            print("+", shlex.join(argv), file=log, flush=True)
            command = sandbox.command(argv, layout.SOURCE)
            # A session of its own keeps the build away from the user's terminal.
            status = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
        if status:
            raise UserError(explain_failure(workspace, status))
