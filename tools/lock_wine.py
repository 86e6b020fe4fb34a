"""Pins Debian's Wine and conda-forge's Python for Windows, which `tools/test windows` installs."""

import sys
from pathlib import Path

from rocm_wheels.base.errors import report_failures
from rocm_wheels.stacks.debian.lock import make_lock
from rocm_wheels.stacks.debian.manifest import read_manifest
from rocm_wheels.stacks.debian.mirrors import configured_mirrors, snapshot_mirror
from rocm_wheels.stacks.lock_file import one_line_per_file, write_lock
from rocm_wheels.stacks.locking.conda import solve_for

FOLDER = Path(__file__).parents[1] / "tests/wine/locks"
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
PYTHON = "python 3.12.*"
# Wine has its own C runtime, and the tests need no windows, time zones or certificates.
UNUSED = ("ca-certificates", "tk", "tzdata", "ucrt", "vc", "vcomp14")


def main() -> None:
    mirrors = [*configured_mirrors(), snapshot_mirror()]
    write_lock(FOLDER / "debian.json", make_lock(read_manifest(FOLDER / "debian.toml"), mirrors, KEYRING))
    packages = [
        {"name": it.name, "version": it.version, "path": it.path, "sha256": it.sha256}
        for it in solve_for("win-64", {"__win": "10"}, [PYTHON], None)
        if it.name not in UNUSED
    ]
    write_lock(FOLDER / "conda.json", one_line_per_file({"packages": packages}))


if __name__ == "__main__":
    sys.exit(report_failures(main))
