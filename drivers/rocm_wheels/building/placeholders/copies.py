"""Preloads copies.c into a build, to log when it opens a copy of a placeholder. inotify sees only the originals."""

import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.building.placeholders.text import MARK
from rocm_wheels.compiling.launcher.observer import BUILD_FLAGS
from rocm_wheels.compiling.launcher.settings import COPY_WATCHER
from rocm_wheels.recipes.plan import Plan
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox


def watching_copies(plan: Plan, sandbox: Sandbox, sdk: Sdk) -> Plan:
    """Only the plan's commands get the library, so that what a user opens in a failed build's shell does not count."""
    source = f"{COPY_WATCHER}.c"
    shutil.copyfile(Path(__file__).with_name("copies.c"), sandbox.on_host(source))
    macros = [f"-DJOURNAL={json.dumps(layout.OPENINGS)}", f"-DMARK={json.dumps(MARK)}"]
    command = sandbox.command([f"{sdk.llvm_bin}/clang", *BUILD_FLAGS, *macros, source, "-o", COPY_WATCHER], "/")
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if result.returncode:
        raise UserError(
            f"the SDK's clang cannot build the library that watches placeholders: {result.stderr.strip()}\n"
            "Build with --//config:placeholders=false."
        )
    preload = f"{plan.environment.get('LD_PRELOAD', '')} {COPY_WATCHER}".strip()
    return replace(plan, commands=[["env", f"LD_PRELOAD={preload}", *argv] for argv in plan.commands])
