"""Turns a project's archives, files and patches into one prepared tree."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.base.host import Host
from rocm_wheels.base.requests import PrepareRequest
from rocm_wheels.building.windows.step import Step, open_step
from rocm_wheels.recipes.windows import torch
from rocm_wheels.sandbox.archives import pack
from rocm_wheels.sandbox.windows.trees import copy_links, unpack_tree
from rocm_wheels.stacks.checkouts.copying import copy_checked
from rocm_wheels.stacks.manifests import LINK, location_of


def prepare_source(request: PrepareRequest, host: Host, output: Path) -> None:
    if request.series or request.recipe == "debian_torch":
        raise UserError(f"{request.label}: Debian's source is for Linux. Give a checkout of upstream's.")
    with open_step(request.rootfs, host, label=request.label, purpose="prepare", output=output) as step:
        step.workspace.report("preparing the source")
        tree = step.places.source
        unpack_tree(request.archives, tree)
        if request.manifest and request.anchor:
            _copy_checkout(json.loads(request.manifest.read_bytes()), location_of(request.anchor), tree)
        for name, file in request.files.items():
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            if file.is_dir():
                shutil.copytree(file, tree / name, copy_function=shutil.copyfile, dirs_exist_ok=True)
            else:
                shutil.copyfile(file, tree / name)
        for patch in request.patches:
            _apply(patch, step)
        if request.recipe == "torch":
            step.carry_out(torch.prepare(sys.executable, tree), step.machine.bare_environment())
        pack(tree, output)


def _copy_checkout(manifest: dict[str, str], checkout: Path, tree: Path) -> None:
    links = {}
    for name, value in manifest.items():
        if value.startswith(LINK):
            links[tree / name] = value.removeprefix(LINK)
        else:
            copy_checked(checkout / name, tree / name, value)
    copy_links(tree, links, shutil.copy)


def _apply(patch: Path, step: Step) -> None:
    """Uses `git apply`, as Windows has no `patch`. It too allows no fuzz, and applies all of a patch or nothing."""
    git = step.machine.program("git", "Install Git for Windows")
    # Hide any enclosing repository. In one, git takes paths from its top and skips those outside this folder.
    alone = {"GIT_CEILING_DIRECTORIES": str(step.places.work), "GIT_CONFIG_NOSYSTEM": "1"}
    result = subprocess.run(
        [git, "-c", "core.longpaths=true", "-c", "core.symlinks=false", "apply", "--whitespace=nowarn"],
        input=patch.read_bytes().removesuffix(b"\n") + b"\n",
        cwd=step.places.source,
        env=step.machine.bare_environment() | step.own_environment() | alone,
        capture_output=True,
        check=False,
    )
    if result.returncode:
        headline = (
            f"the patch {patch.name} does not fit the source of {step.label}. "
            "Make it anew against that source, with `git diff`, or remove it from `patches`."
        )
        raise UserError("\n  ".join([headline, *map(printable, result.stderr.decode(errors="replace").splitlines())]))
