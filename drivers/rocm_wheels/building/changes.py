"""Prepares a source tree again after an edit. If the recipe allows it, only the edited files are prepared."""

import hashlib
import inspect
import json
import posixpath
import sys
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import sha256_of
from rocm_wheels.base.host import Host
from rocm_wheels.base.records import to_json
from rocm_wheels.base.requests import PrepareRequest
from rocm_wheels.building.patches import patched_names, patches_around
from rocm_wheels.building.source import named_sources, prepare_source
from rocm_wheels.recipes.plan import load_recipe
from rocm_wheels.stacks.checkouts.copying import matching
from rocm_wheels.stacks.manifests import FILE, LINK, PROGRAM


@dataclass(frozen=True)
class Prepared:
    # A digest of all the inputs of the preparation, except the manifest.
    preparation: str
    # The manifests of the source files before and after the preparation.
    given: Mapping[str, str]
    files: Mapping[str, str]


def preparation_of(request: PrepareRequest) -> str:
    recipe = Path(inspect.getfile(load_recipe(request.recipe).prepare))
    sources = named_sources(request)
    files = [recipe, *request.archives, *filter(Path.is_file, sources.values()), *request.patches]
    return hashlib.sha256("\0".join([to_json(request), *sources, *map(sha256_of, files)]).encode()).hexdigest()


def read_manifest(request: PrepareRequest) -> dict[str, str]:
    return json.loads(request.manifest.read_bytes()) if request.manifest else {}


def listing_of(archive: Path) -> dict[str, str]:
    """Returns the manifest of a prepared source."""
    files = {}
    with tarfile.open(archive) as tar:
        for member in tar:
            name = member.name.removeprefix("./")
            if member.issym():
                files[name] = LINK + member.linkname
            elif content := tar.extractfile(member):
                files[name] = (PROGRAM if member.mode & 0o100 else FILE) + hashlib.sha256(content.read()).hexdigest()
    return files


def prepare_changes(request: PrepareRequest, host: Host, before: Prepared, archive: Path) -> Prepared:
    """Writes to `archive` at least those prepared files that differ from `before`."""
    preparation, given = preparation_of(request), read_manifest(request)
    if preparation == before.preparation and given.keys() >= before.given.keys():
        edited = {name for name, value in given.items() if before.given.get(name) != value}
        files = _prepare_alone(edited, given, request, host, before, archive) if edited else {}
        if files is not None:
            return Prepared(preparation, given, {**before.files, **files})
    prepare_source(request, host, archive)
    return Prepared(preparation, given, listing_of(archive))


def _prepare_alone(
    edited: set[str], given: Mapping[str, str], request: PrepareRequest, host: Host, before: Prepared, archive: Path
) -> dict[str, str] | None:
    """Prepares only the edited files. Returns None if that might differ from preparing the whole tree."""
    patterns = getattr(load_recipe(request.recipe), "PREPARE_NEEDS", None)
    if patterns is None or request.archives or request.files:
        return None
    needs = set(matching(given, patterns))
    series = [f"{posixpath.dirname(request.series)}/*".lstrip("/"), ".pc/*"] if request.series else []
    links = {posixpath.basename(value[1:]) for value in given.values() if value.startswith(LINK)}
    if (
        edited & needs
        or matching(edited, series)
        or edited & patched_names(request)
        or any(given[name].startswith(LINK) or posixpath.basename(name) in links for name in edited)
    ):
        return None
    manifest = archive.with_suffix(".json")
    patches, patched = patches_around(request, needs)
    names = sorted(edited | (patched & given.keys()))
    manifest.write_text(json.dumps({name: given[name] for name in names}), encoding="utf-8")
    try:
        prepare_source(replace(request, manifest=manifest, series="", patches=patches), host, archive)
    except UserError as error:
        print(f"{request.label}: preparing the whole tree, as the edited files alone failed: {error}", file=sys.stderr)
        return None
    files = listing_of(archive)
    # The last full run changed these files. If this run did not, they may be generated from another file.
    rewritten = [name for name in edited if before.files.get(name) != before.given.get(name)]
    return None if edited - files.keys() or any(files[name] == given[name] for name in rewritten) else files
