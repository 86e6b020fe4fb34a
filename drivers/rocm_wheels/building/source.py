"""Turns a project's archives, files and patches into one prepared tree."""

import shutil
from pathlib import Path

from rocm_wheels.building.archives import drop_wrapping_folder, pack, unpack
from rocm_wheels.building.patches import apply_patches, read_series
from rocm_wheels.building.runner import carry_out
from rocm_wheels.building.workspace import open_workspace
from rocm_wheels.host import Host
from rocm_wheels.recipes.plan import load_recipe
from rocm_wheels.requests import PrepareRequest
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.root import open_root


def prepare_source(request: PrepareRequest, host: Host, output: Path) -> None:
    recipe = load_recipe(request.recipe)
    with open_workspace(host.builds, request.label, output) as workspace:
        workspace.report("unpacking the toolchain")
        sandbox = open_root(request.root, host, label=request.label, work_gib=recipe.DISK_GIB)
        sandbox = sandbox.plus(writable={layout.WORK: workspace.work})
        workspace.report("preparing the source")
        _assemble(request, workspace.source)
        series = read_series(workspace.source, request.series, request.skip_series_patches) if request.series else []
        revision = request.archives[0].name if request.archives else f"the sources of {request.label}"
        apply_patches(sandbox, [*series, *request.patches], revision)
        carry_out(recipe.prepare(request.root.sdk, workspace.source), sandbox, workspace)
        pack(workspace.source, output)


def _assemble(request: PrepareRequest, tree: Path) -> None:
    for number, archive in enumerate(request.archives):
        unpack(archive, tree)
        if number == 0:
            drop_wrapping_folder(tree)
    for name, file in request.files.items():
        path = tree / name
        if file.is_dir():
            for member in filter(Path.is_file, file.rglob("*")):
                _copy(member, path / member.relative_to(file))
        else:
            _copy(file, path)


def _copy(file: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    shutil.copyfile(file, path)
    # Bazel's keys leave out a file's mode, so the content must decide it.
    with path.open("rb") as content:
        path.chmod(0o755 if content.read(4).startswith((b"#!", b"\x7fELF")) else 0o644)
