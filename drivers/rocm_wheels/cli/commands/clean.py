"""Shows what the cache folder holds, and frees what no build is using."""

import argparse
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from rocm_wheels.base import cache_folder
from rocm_wheels.base.cache_folder import ACTIONS, PARTS, SECONDS_IN_A_DAY, entries, last_use
from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.base.host import Host
from rocm_wheels.cli.linux_only import require_linux
from rocm_wheels.wheel.audit.findings import size_text

_KEPT = {
    "bazel": "the pinned Bazel's downloads and outputs; `./bazelw clean --expunge` frees a checkout's",
    "ccache": "compiles; ROCM_WHEELS_COMPILE_CACHE_GIB limits it",
    "conda": "the pinned Bazel",
    "homes": "the home folders of `.python` targets",
    "reproduce": "the builds that `reproduce` was told to keep",
    "sccache": "compiles; ROCM_WHEELS_COMPILE_CACHE_GIB limits it",
    "test": "the cache folder of tools/test",
    "uv": "what uv read of pip's indexes",
}
_DESCRIPTIONS = {name: part.description for name, part in PARTS.items()}
_DESCRIPTIONS |= {ACTIONS: "the disk cache of JAX's Bazel", **_KEPT}
_BLOCK_BYTES = 512


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--free", action="store_true", help="remove what no build is using; without it, only show")
    parser.add_argument("--older-than", type=int, metavar="DAYS", help="with --free, keep what was used more recently")


def run(arguments: argparse.Namespace) -> None:
    require_linux("clean", "On Windows, delete the cache folder while no build runs.")
    if arguments.older_than is not None and (not arguments.free or arguments.older_than < 0):
        raise UserError(f"--older-than is {arguments.older_than}. Give it 0 or more days, together with --free.")
    cache = Host.from_environment(os.environ).cache
    if not cache.is_dir():
        print(f"{cache} does not exist, so there is nothing to free.")
        return
    if arguments.free:
        _free(cache, before=time.time() - (arguments.older_than or 0) * SECONDS_IN_A_DAY)
    print(*_table(cache), sep="\n")
    if not arguments.free:
        print(f"`--free` removes what no build is using of {', '.join([ACTIONS, *PARTS])}. Compiles stay cached.")


def _free(cache: Path, before: float) -> None:
    old = cache_folder.unused_since(cache, before)
    freed = sum(map(cache_folder.free, old))
    cache_folder.free_actions(cache, before)
    print(f"Removed {freed:,} entries, and left {len(old) - freed:,} that are in use.")


def _table(cache: Path) -> Iterator[str]:
    yield printable(str(cache))
    yield f"  {'part':<14}{'size':>10}  {'last used':<14}holds"
    # The files in `roots` are hard links into `packages`, so count each inode only once.
    counted: set[tuple[int, int]] = set()
    total = 0
    for name in sorted(_DESCRIPTIONS):
        if found := entries(cache / name):
            total += (size := _size(found, counted))
            yield f"  {name:<14}{size_text(size):>10}  {_age(last_use(found[0])):<14}{_DESCRIPTIONS[name]}"
    yield f"  {'all':<14}{size_text(total):>10}"


def _size(paths: Iterable[Path], counted: set[tuple[int, int]]) -> int:
    size = 0
    for top in paths:
        below = (Path(parent, name) for parent, _, names in os.walk(top) for name in names)
        for file in below if top.is_dir() else [top]:
            try:
                status = file.lstat()
            except FileNotFoundError:
                continue  # A running build has removed it.
            if (identity := (status.st_dev, status.st_ino)) not in counted:
                counted.add(identity)
                size += status.st_blocks * _BLOCK_BYTES
    return size


def _age(moment: float) -> str:
    days = int((time.time() - moment) // SECONDS_IN_A_DAY)
    return {0: "today", 1: "yesterday"}.get(max(days, 0), f"{days} days ago")
