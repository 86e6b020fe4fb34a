"""Installs conda-forge's packages with py-rattler, for a machine that has no conda client. See conda.sh.

usage: conda_install.py PREFIX CACHE PACKAGE...
"""

import asyncio
import os
import re
import sys
from pathlib import Path

import rattler
from rattler import exceptions

_CHANNEL_VARIABLE = "ROCM_WHEELS_CONDA_CHANNEL"


async def install(prefix: Path, cache: Path, packages: list[str]) -> None:
    client = rattler.Client.authenticated_client()
    channel = os.environ.get(_CHANNEL_VARIABLE, "").strip() or "conda-forge"
    gateway = rattler.Gateway(cache_dir=cache / "index", client=client)
    records = await rattler.solve([channel], packages, gateway, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, cache / "packages", client=client, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    try:
        asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    except (exceptions.GatewayError, exceptions.InstallerError, exceptions.SolverError) as error:
        reason = re.sub(r"(?<=://)[^/\s]*@", "", str(error)).partition("\n")[0]
        sys.exit(f"error: cannot install from conda-forge: {reason}. Name a mirror in {_CHANNEL_VARIABLE}.")
