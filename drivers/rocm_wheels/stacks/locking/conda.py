"""Finds conda-forge, and solves for its packages with py-rattler.

py-rattler is large, so only the steps that need it have it, and it is imported late.
"""

import asyncio
import functools
import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.processes import run
from rocm_wheels.base.web import shown

CHANNEL_VARIABLE = "ROCM_WHEELS_CONDA_CHANNEL"
# A wheel's users may have nothing newer than the oldest baseline.
OLDEST_GLIBC = "2.28"

_CLIENTS = ("micromamba", "mamba", "conda")
# The channel's index gives only a package's compressed size, and the disk check needs no more than an estimate.
_EXPANSION = 6


class UnsolvableError(UserError):
    """The channel has no packages that meet the specifications together."""


@dataclass(frozen=True, order=True)
class Package:
    # The package's path, relative to the channel's URL.
    path: str
    name: str
    version: str
    sha256: str
    size: int
    # The names of the packages that it needs.
    depends: tuple[str, ...]

    def lock_entry(self, kind: str) -> dict[str, object]:
        return {
            "name": self.name,
            "version": self.version,
            "kind": kind,
            "path": self.path,
            "sha256": self.sha256,
            "unpacked_kib": self.size * _EXPANSION >> 10,
        }


@functools.cache
def channel() -> str:
    """Returns conda-forge's URL: from the user's variable, else their conda settings, else py-rattler's default."""
    if named := os.environ.get(CHANNEL_VARIABLE, "").strip() or _channel_of_client():
        return named
    from rattler import Channel  # noqa: PLC0415

    return str(Channel("conda-forge").base_url).rstrip("/")


def _channel_of_client() -> str:
    """Asks an installed conda client for the channel, since only it can resolve settings such as a site's mirror."""
    client = next(filter(None, map(shutil.which, _CLIENTS)), None)
    if client is None:
        return ""
    result = run([client, "info", "--json"], environment=os.environ | {"CONDA_CHANNELS": "conda-forge"})
    try:
        channels = json.loads(result.output).get("channels", [])
    except ValueError:
        reason = shown(result.last_error)
        raise UserError(f"`{client} info` failed: {reason}. Check its settings, or set {CHANNEL_VARIABLE}.") from None
    urls = (re.fullmatch(r"(.*/conda-forge)/linux-64/?", url) for url in channels)
    return next((url[1] for url in urls if url), "")


def solve(specs: Sequence[str], *, glibc: str, cache: Path | None = None) -> list[Package]:
    """Returns the packages for an x86-64 Linux with that glibc. `cache` keeps the channel's index."""
    return solve_for("linux-64", {"__glibc": glibc, "__linux": "4.18", "__unix": "0"}, specs, cache)


def solve_for(platform: str, virtual: Mapping[str, str], specs: Sequence[str], cache: Path | None) -> list[Package]:
    """`virtual` has the versions of conda's virtual packages, which describe the system."""
    import rattler  # noqa: PLC0415
    from rattler.exceptions import GatewayError, InvalidMatchSpecError, SolverError  # noqa: PLC0415

    system = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0"))
        for name, version in virtual.items()
    ]
    gateway = rattler.Gateway(cache_dir=cache, client=rattler.Client.authenticated_client())
    platforms = [rattler.Platform(platform), rattler.Platform("noarch")]
    try:
        records = asyncio.run(rattler.solve([channel()], specs, gateway, platforms, virtual_packages=system))
    except (InvalidMatchSpecError, SolverError) as error:
        raise UnsolvableError(f"conda-forge cannot supply {', '.join(specs)}: {shown(str(error))}") from None
    except GatewayError as error:
        reason = shown(str(error)).partition("\n")[0]
        raise UserError(f"cannot read conda-forge's index: {reason}. Name a mirror in {CHANNEL_VARIABLE}.") from None
    return sorted(
        Package(
            path=f"{it.subdir}/{it.file_name}",
            name=it.name.normalized,
            version=str(it.version),
            sha256=it.sha256.hex(),
            size=it.size or 0,
            depends=tuple(re.split(r"[^\w.-]", spec)[0] for spec in it.depends),
        )
        for it in records
        if it.sha256
    )


def bazel_packages(version: str, cache: Path) -> tuple[str, list[Package]]:
    """Returns the version that was found, and the packages of that Bazel and its Java."""
    major = int(version.partition(".")[0])
    # Bazel 6 does not start on a newer Java.
    java = "openjdk 11.*" if major < 7 else "openjdk 21.*"
    for bazel in (f"bazel =={version}", f"bazel >={version},<{major + 1}"):
        try:
            # These packages run in the build environment, whose glibc is Debian 13's or newer.
            packages = solve([bazel, java], glibc="2.41", cache=cache)
        except UnsolvableError:
            continue
        return next(package.version for package in packages if package.name == "bazel"), packages
    raise UserError(
        f"conda-forge has no Bazel {version} or later {major}.x that can be installed. "
        "Name one that it has with --bazel-version."
    )
