"""Turns a project's archives or checkout, files and patches into one prepared tree."""

import json
import os
import shutil
from pathlib import Path

from rocm_wheels.base.host import Host
from rocm_wheels.base.requests import PrepareRequest
from rocm_wheels.building.patches import read_series
from rocm_wheels.building.placeholders.guard import noting_openings, refuse_misuse
from rocm_wheels.building.placeholders.text import placeholder, placeholder_sha256
from rocm_wheels.building.site import Site, site_for_preparing
from rocm_wheels.sandbox.archives import pack
from rocm_wheels.stacks.checkouts.copying import is_program, mode_of
from rocm_wheels.stacks.manifests import location_of


def prepare_source(request: PrepareRequest, host: Host, output: Path) -> None:
    with site_for_preparing(request, host, output) as site:
        site.workspace.report("preparing the source")
        placeholders = _place_listed(request, site)
        site.unpack(request.archives, site.source)
        for name, file in named_sources(request).items():
            _copy(file, site.source / name)
        series = read_series(site.source, request.series, request.skip_series_patches) if request.series else []
        revision = request.archives[0].name if request.archives else f"the sources of {request.label}"
        with noting_openings(site.source, placeholders, site.workspace.openings):
            site.apply_patches([*series, *request.patches], revision)
            site.run_preparation(request)
        refuse_misuse(f"preparing {request.label}", placeholders, site.workspace.openings)
        pack(site.source, output)


def _place_listed(request: PrepareRequest, site: Site) -> list[str]:
    """Writes the manifest's files into the tree, and returns the names of those that are placeholders."""
    manifest: dict[str, str] = json.loads(request.manifest.read_bytes()) if request.manifest else {}
    placeholders = [name for name, value in manifest.items() if value[1:] == placeholder_sha256(name)]
    for name in placeholders:
        (path := site.source / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(placeholder(name))
        path.chmod(mode_of(manifest.pop(name)))
    site.copy_listed(location_of(request.anchor) if request.anchor else Path(), manifest)
    return placeholders


def named_sources(request: PrepareRequest) -> dict[str, Path]:
    """Returns the request's `files` and all that the folders among them hold, by their paths in the tree."""
    sources = dict(request.files)
    for name, top in request.files.items():
        for folder, folders, files in os.walk(top, followlinks=True):
            paths = (Path(folder, member) for member in (*folders, *files))
            sources |= {(name / path.relative_to(top)).as_posix(): path for path in paths if path.exists()}
    return dict(sorted(sources.items()))


def _copy(file: Path, path: Path) -> None:
    if file.is_dir():
        path.mkdir(parents=True, exist_ok=True)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    shutil.copyfile(file, path)
    path.chmod(0o755 if is_program(path) else 0o644)
