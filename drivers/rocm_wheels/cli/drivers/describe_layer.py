"""Writes the manifest that makes a built install prefix a layer of a root. sandbox/store.py reads it."""

import json
from dataclasses import dataclass
from pathlib import Path

from absl import flags

from rocm_wheels.base.files import sha256_of
from rocm_wheels.cli.drivers.program import run_driver

_OUTPUT = flags.DEFINE_string("output", None, "The manifest to write, in the archive's folder.", required=True)


@dataclass(frozen=True)
class LayerRequest:
    # An uncompressed tar file.
    archive: Path
    name: str
    version: str


def main(request: LayerRequest, _: list[str]) -> None:
    archive = {
        "file": request.archive.name,
        "kind": "prefix",
        "package": {"name": request.name, "version": request.version},
        "sha256": sha256_of(request.archive),
        "unpacked_kib": request.archive.stat().st_size >> 10,
    }
    manifest = {"archives": [archive], "files": {}, "links": {}}
    Path(_OUTPUT.value).write_text(json.dumps(manifest, indent=2), encoding="utf-8")


if __name__ == "__main__":
    run_driver(LayerRequest, main)
