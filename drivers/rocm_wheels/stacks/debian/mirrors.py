"""Finds Debian's mirrors and downloads from them."""

import functools
import hashlib
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.processes import run
from rocm_wheels.base.web import Client

SNAPSHOT_ARCHIVE = "https://snapshot.debian.org/archive/debian"
SNAPSHOT_TIME_FORMAT = "%Y%m%dT%H%M%SZ"
MAX_DOWNLOAD_BYTES = 256 << 20


def configured_mirrors() -> list[str]:
    return _ask_for_mirrors(frozenset(os.environ.items())).split()


@functools.cache
def _ask_for_mirrors(environment: frozenset[tuple[str, str]]) -> str:
    """The answer is cached, since apt takes longer to give it than most packages take to download."""
    result = run(["sh", Path(__file__).with_name("mirrors.sh")], environment=dict(environment))
    if result.status:
        raise UserError(result.errors.strip().removeprefix("error: "))
    return result.output


def snapshot_mirror(moment: str | None = None) -> str:
    """Returns the snapshot archive's copy of Debian at a moment, by default the present one."""
    archive = os.environ.get("ROCM_WHEELS_DEBIAN_SNAPSHOT") or SNAPSHOT_ARCHIVE
    return f"{archive.rstrip('/')}/{moment or datetime.now(UTC).strftime(SNAPSHOT_TIME_FORMAT)}"


def download(url: str) -> bytes:
    with Client().open(url) as response:
        content: bytes = response.read(MAX_DOWNLOAD_BYTES + 1)
    if len(content) > MAX_DOWNLOAD_BYTES:
        raise UserError(f"{url} is over the limit of {MAX_DOWNLOAD_BYTES >> 20} MiB. Use another mirror.")
    return content


def download_locked(path: str, sha256: str, snapshots: Sequence[str]) -> bytes:
    failures = []
    for mirror in [*configured_mirrors(), *map(snapshot_mirror, snapshots)]:
        try:
            content = download(f"{mirror}/{path}")
        except UserError as error:
            failures.append(str(error))
            continue
        if (found := hashlib.sha256(content).hexdigest()) == sha256:
            return content
        failures.append(f"{mirror}/{path} has the SHA-256 {found}, but the lock says {sha256}")
    raise UserError("\n  ".join([f"no mirror has {path}. Name one in ROCM_WHEELS_DEBIAN_MIRROR.", *failures]))
