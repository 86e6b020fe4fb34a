"""Answers repositories/sources.bzl in JSON.

usage: main CHECKOUT NAME JSON MEMORY    writes the manifest, and prints what is known of the tree
"""

import json
import sys
from pathlib import Path

from rocm_wheels.base.errors import report_failures
from rocm_wheels.stacks.checkouts.info import tree_info
from rocm_wheels.stacks.checkouts.manifest import write_manifest
from rocm_wheels.stacks.manifests import LOCATION


def manifest(top: Path, name: str, output: Path, memory: Path) -> dict[str, object]:
    info = tree_info(top, name)
    output.with_name(LOCATION).write_bytes(bytes(top))
    return {"tree": info, "history": write_manifest(top, output, memory)}


def main() -> None:
    match sys.argv[1:]:
        case [top, name, output, memory]:
            print(json.dumps(manifest(Path(top), name, Path(output), Path(memory)), ensure_ascii=False))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    sys.exit(report_failures(main))
