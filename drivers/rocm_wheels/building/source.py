"""Turns a project's archives or checkout, files and patches into one prepared tree."""

import json
import os
import shutil
from pathlib import Path

from rocm_wheels.base.host import Host
from rocm_wheels.base.requests import PrepareRequest
from rocm_wheels.building.patches import apply_patches, read_series
from rocm_wheels.building.placeholders.guard import noting_openings, refuse_misuse
from rocm_wheels.building.placeholders.text import placeholder, placeholder_sha256
from rocm_wheels.building.runner import carry_out
from rocm_wheels.building.workspace import open_workspace
from rocm_wheels.recipes.plan import load_recipe
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.archives import pack, unpack_together
from rocm_wheels.sandbox.rootfs import open_rootfs
from rocm_wheels.stacks.checkouts.copying import copy_checked, is_program, mode_of
from rocm_wheels.stacks.manifests import location_of


def prepare_source(request: PrepareRequest, host: Host, output: Path) -> None:
    recipe = load_recipe(request.recipe)
    with open_workspace(host.builds, request.label, output) as workspace:
        workspace.report("unpacking the toolchain")
        sandbox = open_rootfs(request.rootfs, host, label=request.label, work_gib=recipe.DISK_GIB)
        sandbox = sandbox.plus(writable={layout.WORK: workspace.work})
        workspace.report("preparing the source")
        placeholders = _place_listed(request, workspace.source)
        _assemble(request, workspace.source)
        series = read_series(workspace.source, request.series, request.skip_series_patches) if request.series else []
        revision = request.archives[0].name if request.archives else f"the sources of {request.label}"
        with noting_openings(workspace.source, placeholders, workspace.openings):
            apply_patches(sandbox, [*series, *request.patches], revision)
            carry_out(recipe.prepare(request.rootfs.sdk, workspace.source), sandbox, workspace)
        refuse_misuse(f"preparing {request.label}", placeholders, workspace.openings)
        pack(workspace.source, output)


def _place_listed(request: PrepareRequest, tree: Path) -> list[str]:
    """Writes the manifest's files into the tree, and returns the names of those that are placeholders."""
    placeholders = []
    checkout = location_of(request.anchor) if request.anchor else Path()
    for name, value in json.loads(request.manifest.read_bytes()).items() if request.manifest else ():
        if value[1:] == placeholder_sha256(name):
            (path := tree / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(placeholder(name))
            path.chmod(mode_of(value))
            placeholders.append(name)
        else:
            copy_checked(checkout / name, tree / name, value)
    return placeholders


def _assemble(request: PrepareRequest, tree: Path) -> None:
    unpack_together(request.archives, tree)
    for name, file in named_sources(request).items():
        if file.is_dir():
            (tree / name).mkdir(parents=True, exist_ok=True)
        else:
            _copy(file, tree / name)


def named_sources(request: PrepareRequest) -> dict[str, Path]:
    """Returns the request's `files` and all that the folders among them hold, by their paths in the tree."""
    sources = dict(request.files)
    for name, top in request.files.items():
        for folder, folders, files in os.walk(top, followlinks=True):
            paths = (Path(folder, member) for member in (*folders, *files))
            sources |= {(name / path.relative_to(top)).as_posix(): path for path in paths if path.exists()}
    return dict(sorted(sources.items()))


def _copy(file: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    shutil.copyfile(file, path)
    path.chmod(0o755 if is_program(path) else 0o644)
