"""A shard's output: ccache's entries, and the record of its passes.

The build step looks each compile up by its own key, so a missing, stale or damaged entry only costs time.
"""

import json
import shutil
import sys
import tarfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from rocm_wheels.compiling.record import Call
from rocm_wheels.compiling.report import describe_shards
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox

# The 1 is the format's version.
_ENTRIES = PurePosixPath("results-1/entries")
_RECORD = "results-1/compiles.jsonl"
_FOLDER = f"{layout.WORK}/shards"
_STORAGE = f"file:{_FOLDER}|layout=flat"
_DAMAGE = (tarfile.TarError, EOFError, KeyError, TypeError, ValueError)


def collecting_results(sandbox: Sandbox) -> Sandbox:
    """Makes ccache copy every entry into the shard's output, including hits from this machine's own cache."""
    sandbox.on_host(_FOLDER).mkdir()
    return sandbox.plus(environment={"CCACHE_REMOTE_STORAGE": _STORAGE, "CCACHE_RESHARE": "1"})


def with_results(sandbox: Sandbox, archives: Sequence[Path], label: str) -> Sandbox:
    if not archives:
        return sandbox
    (entries := sandbox.on_host(_FOLDER)).mkdir()
    print(describe_shards(label, _unpack_results(archives, entries)), file=sys.stderr)
    print(f"{label}: the figures below are the last step's, in which the shards' passes are hits", file=sys.stderr)
    storages = f"{_STORAGE}|read-only {sandbox.environment.get('CCACHE_REMOTE_STORAGE', '')}"
    return sandbox.plus(environment={"CCACHE_REMOTE_STORAGE": storages.strip()}, read_only={_FOLDER: entries})


def pack_results(sandbox: Sandbox, record: Path, fetched: Path, output: Path) -> None:
    """`fetched` holds the hits of a shared cache, which ccache passes on to no other storage."""
    with tarfile.open(output, "w") as tar:
        tar.add(record, _RECORD)
        tar.add(fetched, str(_ENTRIES))
        tar.add(sandbox.on_host(_FOLDER), str(_ENTRIES))


def shard_record(archive: Path) -> list[Call]:
    """The times are those of the machine that ran the shard."""
    if not archive.stat().st_size:
        return []
    with tarfile.open(archive, "r:") as tar:
        file = tar.extractfile(_RECORD)
        return [Call(**json.loads(line)) for line in file or ()]


def _unpack_results(archives: Sequence[Path], entries: Path) -> dict[str, list[Call]]:
    """Returns the record of each shard that had work."""
    records = {}
    for archive in archives:
        try:
            if calls := shard_record(archive):
                records[archive.stem] = calls
                _unpack_entries(archive, entries)
        except _DAMAGE as error:
            print(f"warning: {archive} is damaged ({error}), so its files are compiled again.", file=sys.stderr)
    return records


def _unpack_entries(archive: Path, entries: Path) -> None:
    with tarfile.open(archive, "r:") as tar:
        for member in tar:
            path = PurePosixPath(member.name)
            if member.isfile() and path.parent == _ENTRIES and (content := tar.extractfile(member)):
                with (entries / path.name).open("wb") as file:
                    shutil.copyfileobj(content, file)
