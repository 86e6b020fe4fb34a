"""Splits a source into a manifest with placeholders, for the build, and a zip file of the real Python files.

The zip file's members are named by their SHA-256, and its INDEX member maps each path to that hash.
"""

import contextlib
import hashlib
import io
import json
import shutil
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import locked, remove_tree, sha256_of
from rocm_wheels.base.host import Host, usable_cores
from rocm_wheels.building.patches import patched_names
from rocm_wheels.building.placeholders.guard import listed
from rocm_wheels.building.placeholders.requests import SubstituteRequest
from rocm_wheels.building.placeholders.restoring import INDEX, VERSION
from rocm_wheels.building.placeholders.text import placeholder_sha256
from rocm_wheels.stacks.checkouts.copying import matching, read_checked, value_of
from rocm_wheels.stacks.manifests import LINK, location_of
from rocm_wheels.wheel.zips import ZipWriter


def substitute_placeholders(request: SubstituteRequest, host: Host, originals: Path, rest: Path) -> None:
    prepare = request.prepare
    patched = patched_names(prepare)
    if clashes := patched.intersection(request.files):
        raise UserError(f"{prepare.label}: a patch changes {listed(clashes)}. Take it out of `copy_only`.")
    manifest = {name: value_of(file) for name, file in request.files.items()}
    files = dict(request.files)
    if prepare.manifest and prepare.anchor:
        checkout = location_of(prepare.anchor)
        manifest |= json.loads(prepare.manifest.read_bytes())
        for name in matching([name for name in manifest if name.endswith(".py")], request.patterns):
            if name not in patched and not manifest[name].startswith(LINK):
                files[name] = checkout / name
    digests = {name: manifest[name][1:] for name in sorted(files)}
    _write(files, digests, host, originals)
    manifest |= {name: manifest[name][0] + placeholder_sha256(name) for name in files}
    rest.write_text(json.dumps(manifest), encoding="utf-8")


def _write(files: Mapping[str, Path], digests: Mapping[str, str], host: Host, output: Path) -> None:
    """Writes the zip file. The previous one is kept in the cache folder, so only changed files are compressed."""
    folder = host.cache / "held" / hashlib.sha256(bytes(output.absolute())).hexdigest()[:16]
    with locked(folder.with_suffix(".lock")):
        with contextlib.ExitStack() as stack:
            sound = [file for file in folder.glob("*.zip") if file.name == _kept_name(file)]
            last = stack.enter_context(zipfile.ZipFile(sound[0])) if sound else None
            archive = stack.enter_context(zipfile.ZipFile(output, "w"))
            writer = stack.enter_context(ZipWriter(archive, jobs=host.jobs or usable_cores(), compress=True))
            for digest, name in {digest: name for name, digest in digests.items()}.items():
                if last and digest in last.NameToInfo:
                    writer.copy(digest, last, last.getinfo(digest), executable=False)
                else:
                    content = read_checked(files[name], digest)
                    writer.add(digest, io.BytesIO(content), len(content), executable=False)
            index = json.dumps({"version": VERSION, "files": digests}).encode()
            writer.add(INDEX, io.BytesIO(index), len(index), executable=False)
        remove_tree(folder)
        folder.mkdir()
        shutil.copyfile(output, folder / _kept_name(output))


def _kept_name(file: Path) -> str:
    """The name holds the file's hash and zlib's version, so a damaged file or another zlib's is not reused."""
    return f"{VERSION}-{zlib.ZLIB_RUNTIME_VERSION}-{sha256_of(file)}.zip"
