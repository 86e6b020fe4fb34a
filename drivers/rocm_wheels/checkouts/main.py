"""Answers repositories/sources.bzl and repositories/jax.bzl in JSON.

usage: main probe CHECKOUT                        prints a digest that follows every change
       main snapshot CHECKOUT NAME TAR            writes the archive, and prints the attributes of source_facts
       main manifest CHECKOUT NAME JSON MEMORY    writes the manifest, and prints what is known of the tree
"""

import hashlib
import json
import os
import sys
import tarfile
from pathlib import Path

from rocm_wheels.checkouts.facts import commit_of, family_facts, jax_facts
from rocm_wheels.checkouts.listing import list_files
from rocm_wheels.checkouts.manifest import write_manifest
from rocm_wheels.errors import report_failures
from rocm_wheels.file_status import status_text
from rocm_wheels.manifests import LOCATION


def probe(top: Path) -> str:
    marks = {name: entry if isinstance(entry, str) else status_text(entry) for name, entry in list_files(top).items()}
    return hashlib.sha256(json.dumps([commit_of(top), marks]).encode()).hexdigest()


def snapshot(top: Path, name: str, archive: Path) -> dict[str, object]:
    facts = family_facts(top, name)
    with tarfile.open(archive, "w") as tar:
        for file, entry in list_files(top).items():
            member = tarfile.TarInfo(f"{name}/{file}")
            if isinstance(entry, str):
                member.type, member.linkname = tarfile.SYMTYPE, entry
                tar.addfile(member)
                continue
            with (top / file).open("rb") as content:
                status = os.fstat(content.fileno())
                member.size, member.mode = status.st_size, 0o755 if status.st_mode & 0o100 else 0o644
                tar.addfile(member, content)
    return facts


def manifest(top: Path, name: str, output: Path, memory: Path) -> dict[str, object]:
    facts = jax_facts(top, name)
    output.with_name(LOCATION).write_bytes(bytes(top))
    return {"tree": facts, "history": write_manifest(top, output, memory)}


def main() -> None:
    answer: object
    match sys.argv[1:]:
        case ["probe", top]:
            answer = probe(Path(top))
        case ["snapshot", top, name, archive]:
            answer = snapshot(Path(top), name, Path(archive))
        case ["manifest", top, name, output, memory]:
            answer = manifest(Path(top), name, Path(output), Path(memory))
        case _:
            sys.exit(__doc__)
    print(json.dumps(answer, ensure_ascii=False))


if __name__ == "__main__":
    sys.exit(report_failures(main))
