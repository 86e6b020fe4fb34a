"""Refreshes a stack's lock from Debian's signed indexes."""

import argparse
import os
from pathlib import Path

from rocm_wheels.debian.lock import make_lock
from rocm_wheels.debian.manifest import read_manifest
from rocm_wheels.debian.mirrors import configured_mirrors, snapshot_mirror
from rocm_wheels.errors import UserError
from rocm_wheels.files import write_atomically

_DEFAULT_MANIFEST = "third_party/debian/stack.toml"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--manifest", type=Path, help=f"what to lock (default: {_DEFAULT_MANIFEST})")
    parser.add_argument("--output", type=Path, help="the lock to write (default: lock.json beside the manifest)")
    parser.add_argument(
        "--mirror",
        action="append",
        metavar="URL",
        help="a Debian mirror (default: this machine's, then Debian's snapshot archive)",
    )
    parser.add_argument(
        "--keyring",
        type=Path,
        default=Path("/usr/share/keyrings/debian-archive-keyring.gpg"),
        help="the keys that may sign the indexes (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> None:
    manifest = arguments.manifest or Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", ""), _DEFAULT_MANIFEST)
    if not manifest.is_file():
        raise UserError(f"there is no manifest at {manifest}. Run this in rules_rocm's checkout, or pass --manifest.")
    output = arguments.output or manifest.with_name("lock.json")
    mirrors = [url.rstrip("/") for url in arguments.mirror or [*configured_mirrors(), snapshot_mirror()]]
    text = make_lock(read_manifest(manifest), mirrors, arguments.keyring)
    if output.exists() and output.read_bytes() == text.encode():
        print(f"{output} is up to date.")
    else:
        write_atomically(output, text)
        print(f"Wrote {output}.")
