"""Checks that this machine can build: user namespaces, disk, memory and mirrors; on Windows, its tools and disk."""

import argparse
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from rocm_wheels.base.errors import EXIT_FAILED, UserError
from rocm_wheels.base.files import GIB
from rocm_wheels.base.host import Host
from rocm_wheels.base.web import shown
from rocm_wheels.cli.windows_checks import windows_checks
from rocm_wheels.compiling.jobs import BYTES_PER_JOB, Machine, measure_machine
from rocm_wheels.sandbox.bubblewrap import check_namespaces, locked_bubblewrap
from rocm_wheels.stacks.debian.mirrors import configured_mirrors, download, snapshot_mirror

# Covers Bazel, the downloads, the build environment, the build tree and the compile cache, with a margin.
TORCH_DISK_GIB = 25
BAZEL_DISK_GIB = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--disk-gib",
        type=int,
        default=TORCH_DISK_GIB,
        help="the free disk to ask for (default: %(default)s, enough for a first PyTorch build)",
    )


def run(arguments: argparse.Namespace) -> int:
    host = Host.from_environment(os.environ)
    checks = (windows_checks if sys.platform == "win32" else _linux_checks)(host, arguments.disk_gib)
    status = 0
    for name, check in checks.items():
        try:
            print(f"ok    {name}: {shown(check())}", flush=True)
        except (UserError, OSError) as error:
            print(f"FAIL  {name}: {shown(str(error))}", flush=True)
            status = EXIT_FAILED
    return status


def _linux_checks(host: Host, disk_gib: int) -> dict[str, Callable[[], str]]:
    return {
        "user namespaces": _check_namespaces,
        "disk": lambda: _check_disk(host, disk_gib),
        "memory": lambda: check_memory(host, measure_machine()),
        "mirrors": _check_mirrors,
    }


def _check_namespaces() -> str:
    check_namespaces(locked_bubblewrap())
    return "bubblewrap can isolate builds"


def _check_disk(host: Host, gib: int) -> str:
    host.require_disk(gib * GIB, "a build")
    # Only bazelw's own Bazel keeps its downloads and outputs in the cache folder.
    bazel_root = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "bazel")
    if bazel_root.exists() and (free := shutil.disk_usage(bazel_root).free) < min(gib, BAZEL_DISK_GIB) * GIB:
        raise UserError(
            f"Bazel's own folder, {bazel_root}, has {free / GIB:.1f} GiB free and needs {BAZEL_DISK_GIB}. "
            "Free some space, or move it with --output_user_root."
        )
    return f"{host.free_bytes() / GIB:.0f} GiB free for {host.cache}"


def check_memory(host: Host, machine: Machine) -> str:
    jobs = host.jobs or machine.jobs
    has = f"{machine.memory_bytes / GIB:.1f} GiB and {machine.cores} cores"
    if jobs * BYTES_PER_JOB > machine.memory_bytes:
        way_out = f"Lower ROCM_WHEELS_JOBS to {machine.jobs}." if jobs > 1 else "Give the machine more."
        raise UserError(f"{jobs} jobs may need {jobs * BYTES_PER_JOB // GIB} GiB, and there are {has}. {way_out}")
    return f"{has}, so {jobs} compiles at once"


def _check_mirrors() -> str:
    """A build tries the mirrors in this order, so one that answers is enough."""
    failures = []
    for mirror in [*configured_mirrors(), snapshot_mirror()]:
        try:
            download(f"{mirror}/dists/sid/InRelease")
        except UserError as error:
            failures.append(str(error))
        else:
            return "\n      ".join([f"{mirror} answers", *failures])
    raise UserError("\n      ".join(["none answers. Name one in ROCM_WHEELS_DEBIAN_MIRROR.", *failures]))
