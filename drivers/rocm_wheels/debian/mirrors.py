"""Finds Debian's mirrors and downloads from them."""

import base64
import contextlib
import hashlib
import http.client
import netrc
import os
import subprocess
import urllib.parse
import urllib.request
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from rocm_wheels.errors import UserError

SNAPSHOT_ARCHIVE = "https://snapshot.debian.org/archive/debian"
SNAPSHOT_TIME_FORMAT = "%Y%m%dT%H%M%SZ"
MAX_DOWNLOAD_BYTES = 256 << 20
TIMEOUT_SECONDS = 60


def configured_mirrors() -> list[str]:
    script = Path(__file__).with_name("mirrors.sh")
    return subprocess.check_output(["sh", script], text=True).split()


def snapshot_mirror(moment: str | None = None) -> str:
    """Returns the snapshot archive's copy of Debian at a moment, by default the present one."""
    archive = os.environ.get("ROCM_WHEELS_DEBIAN_SNAPSHOT") or SNAPSHOT_ARCHIVE
    return f"{archive.rstrip('/')}/{moment or datetime.now(UTC).strftime(SNAPSHOT_TIME_FORMAT)}"


def _with_login(url: str) -> urllib.request.Request:
    """Reads .netrc, as Bazel's downloader does."""
    request = urllib.request.Request(url)
    with contextlib.suppress(FileNotFoundError):
        logins = netrc.netrc(os.environ.get("NETRC") or os.path.expanduser("~/.netrc")).hosts
        if login := logins.get(urllib.parse.urlsplit(url).hostname or ""):
            token = base64.b64encode(f"{login[0]}:{login[2]}".encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
    return request


def download(url: str) -> bytes:
    try:
        with urllib.request.urlopen(_with_login(url), timeout=TIMEOUT_SECONDS) as response:
            content: bytes = response.read(MAX_DOWNLOAD_BYTES + 1)
    except (OSError, ValueError, http.client.HTTPException, netrc.NetrcParseError) as error:
        raise UserError(f"cannot download {url}: {error}") from error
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
