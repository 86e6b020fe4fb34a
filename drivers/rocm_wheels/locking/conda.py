"""Asks the user's conda client where conda-forge is, and which packages make up a Bazel."""

import functools
import json
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rocm_wheels.errors import UserError
from rocm_wheels.web import shown

CHANNEL_VARIABLE = "ROCM_WHEELS_CONDA_CHANNEL"

_CLIENTS = ("micromamba", "mamba", "conda")


def _ask(arguments: Sequence[str], environment: dict[str, str]) -> Any:
    """Returns None where there is no client."""
    client = next(filter(None, map(shutil.which, _CLIENTS)), None)
    if client is None:
        return None
    command = [client, *arguments, "--json"]
    result = subprocess.run(
        command, env=os.environ | environment, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    try:
        return json.loads(result.stdout)
    except ValueError:
        reason = shown(result.stderr.decode(errors="replace").strip()).rpartition("\n")[2]
        raise UserError(f"`{client} {arguments[0]}` failed: {reason}. Check its settings and the network.") from None


@functools.cache
def channel() -> str:
    """Returns nothing where neither the variable nor a client tells."""
    if named := os.environ.get(CHANNEL_VARIABLE, "").strip():
        return named
    info = _ask(["info"], {"CONDA_CHANNELS": "conda-forge"}) or {}
    urls = (re.fullmatch(r"(.*/conda-forge)/linux-64/?", url) for url in info.get("channels", []))
    return next((url[1] for url in urls if url), "")


def bazel_packages(version: str, scratch: Path) -> tuple[str, list[dict[str, str]]]:
    """Returns the version that was found, and each package's path and SHA-256. `scratch` keeps the channel's index."""
    major = int(version.partition(".")[0])
    # Bazel 6 does not start on a newer Java.
    java = "openjdk=11" if major < 7 else "openjdk=21"
    # With no package in its cache, every client lists them all as to be fetched.
    environment = {
        "CONDA_PKGS_DIRS": str(scratch / "pkgs"),
        "MAMBA_ROOT_PREFIX": str(scratch),
        "CONDA_SUBDIR": "linux-64",
    }
    source = os.environ.get(CHANNEL_VARIABLE, "").strip() or "conda-forge"
    create = ["create", "--dry-run", "--yes", f"--prefix={scratch}/bazel", "--override-channels", "--channel", source]
    for bazel in (f"bazel=={version}", f"bazel>={version},<{major + 1}"):
        answer = _ask([*create, bazel, java], environment)
        if answer is None:
            raise UserError(
                f"JAX's Bazel comes from conda-forge, and PATH has none of {', '.join(_CLIENTS)}. Install one."
            )
        if answer.get("success"):
            packages = answer["actions"]["FETCH"]
            found = next(package["version"] for package in packages if package["name"] == "bazel")
            rows = [{"path": "/".join(it["url"].split("/")[-2:]), "sha256": it["sha256"]} for it in packages]
            return found, sorted(rows, key=lambda row: row["path"])
    raise UserError(
        f"conda-forge has no Bazel {version} or later {major}.x that can be installed, or cannot be reached. "
        "See what `micromamba search bazel` lists, and name one with --bazel-version."
    )
