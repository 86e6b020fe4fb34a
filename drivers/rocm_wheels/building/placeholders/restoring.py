"""Replaces the placeholders in a built wheel with the real Python files."""

import json
import zipfile
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.requests import name_file, real_name
from rocm_wheels.building.placeholders.requests import RestoreRequest
from rocm_wheels.building.placeholders.text import placeholder_sha256
from rocm_wheels.wheel.draft import Draft, Unchanged
from rocm_wheels.wheel.reader import refusing_damage

INDEX = "index.json"
VERSION = 1


def replace_placeholders(draft: Draft, originals: zipfile.ZipFile) -> None:
    """`held` is the zip file that substituting.py wrote. Its members are copied without being compressed again."""
    index = json.loads(originals.read(INDEX))
    if index["version"] != VERSION:
        raise UserError(f"{originals.filename} is not of version {VERSION}. Build it anew.")
    real = {placeholder_sha256(name): digest for name, digest in index["files"].items()}
    for member in draft.members.values():
        if isinstance(member.content, Unchanged) and (digest := real.get(member.content.sha256.hex())):
            member.content = Unchanged(originals, originals.getinfo(digest), bytes.fromhex(digest))


def restore_python_files(request: RestoreRequest, output: Path) -> None:
    """Writes the built wheel with its real Python files and no other change, for dependent builds to install."""
    name = real_name(request.wheel)
    with (
        refusing_damage(name),
        zipfile.ZipFile(request.wheel) as built,
        zipfile.ZipFile(request.originals) as originals,
    ):
        draft = Draft(built, name, None)
        replace_placeholders(draft, originals)
        draft.write_as(output, jobs=1, compress=False)
    name_file(output).write_text(name, encoding="utf-8")
