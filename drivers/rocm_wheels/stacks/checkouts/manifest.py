"""Lists the hashes of a checkout's files. Bazel gets this manifest instead of the tree, so an edit hashes one file."""

import json
import os
import stat
from pathlib import Path
from typing import Any

from rocm_wheels.base.file_status import status_text
from rocm_wheels.base.files import sha256_of, write_atomically
from rocm_wheels.stacks.checkouts.info import commit_of, history
from rocm_wheels.stacks.checkouts.listing import list_files
from rocm_wheels.stacks.manifests import FILE, LINK, PROGRAM


def write_manifest(top: Path, output: Path, memory: Path) -> dict[str, object]:
    """Writes the manifest and returns the git state. The file `memory` caches the hashes for the next call."""
    files = list_files(top)
    statuses = [entry if isinstance(entry, str) else status_text(entry) for entry in files.values()]
    known = _recall(memory, top)
    if [known["statuses"], list(known["manifest"]), known["history"].get("commit")] != [
        statuses,
        list(files),
        commit_of(top),
    ]:
        unchanged = dict(zip(known["manifest"], known["statuses"], strict=True))
        manifest = {
            name: known["manifest"][name] if unchanged.get(name) == status else _value(top / name, entry)
            for (name, entry), status in zip(files.items(), statuses, strict=True)
        }
        known = {"top": str(top), "statuses": statuses, "manifest": manifest, "history": history(top)}
        memory.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(memory, json.dumps(known))
    output.write_text(json.dumps(known["manifest"]), encoding="utf-8")
    return dict(known["history"])


def _value(path: Path, entry: os.stat_result | str) -> str:
    if isinstance(entry, str):
        return LINK + entry
    return (PROGRAM if entry.st_mode & stat.S_IXUSR else FILE) + sha256_of(path)


def _recall(memory: Path, top: Path) -> dict[str, Any]:
    try:
        known = json.loads(memory.read_bytes())
    except (FileNotFoundError, ValueError):
        known = {}
    return known if known.get("top") == str(top) else {"statuses": [], "manifest": {}, "history": {}}
