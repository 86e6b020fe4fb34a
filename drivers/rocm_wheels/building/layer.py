"""Writes the manifest that adds a built install prefix to a build environment as a layer; see sandbox/store.py."""

import json
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.files import sha256_of


@dataclass(frozen=True)
class LayerRequest:
    # An uncompressed tar file.
    archive: Path
    name: str
    version: str


def describe_layer(request: LayerRequest, output: Path) -> None:
    """The manifest must lie in the archive's folder."""
    archive = {
        "file": request.archive.name,
        "kind": "prefix",
        "package": {"name": request.name, "version": request.version},
        "sha256": sha256_of(request.archive),
        "unpacked_kib": request.archive.stat().st_size >> 10,
    }
    manifest = {"archives": [archive], "files": {}, "links": {}}
    output.write_text(json.dumps(manifest, indent=2), encoding="utf-8")
