"""Copies the trees of a build into its work folder. The checkouts themselves are only read."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from rocm_wheels.building.archives import drop_wrapping_folder, unpack
from rocm_wheels.errors import UserError
from rocm_wheels.files import remove_tree, write_atomically
from rocm_wheels.jax.requests import Trees
from rocm_wheels.manifests import LINK, LOCATION, PROGRAM
from rocm_wheels.sandbox import layout

_CHUNK_BYTES = 1 << 20
# In a tree's record: the file may hold anything.
_UNKNOWN = ""


def folder_of(checkout: str) -> str:
    return f"{layout.WORK}/checkouts/{checkout}"


def location_of(manifest: Path) -> Path:
    saved = manifest.resolve().with_name(LOCATION)
    if not saved.exists():
        raise UserError(f"{saved} is missing. A checkout builds only on this machine, without Bazel's sandbox.")
    return Path(os.fsdecode(saved.read_bytes()))


def place_trees(trees: Trees, work: Path) -> None:
    """Where `work` has them from an earlier build, only what changed is written, so that Bazel redoes no more."""
    top = layout.on_host(work, layout.SOURCE)
    if trees.top[0].suffix == ".json":
        sync(trees.top[0], top)
    else:
        _unpack_once(trees.top, top)
    for name, manifest in trees.checkouts.items():
        sync(manifest, layout.on_host(work, folder_of(name)))


def _record_of(tree: Path) -> Path:
    return tree.with_name(f"{tree.name}.json")


def _recall(tree: Path) -> object:
    return json.loads(_record_of(tree).read_bytes()) if _record_of(tree).exists() else None


def _clear(tree: Path) -> None:
    _record_of(tree).unlink(missing_ok=True)
    remove_tree(tree)
    tree.mkdir(parents=True)


def _unpack_once(archives: Sequence[Path], tree: Path) -> None:
    # The first one's name holds the commit.
    names = [archive.name for archive in archives]
    if _recall(tree) == names:
        return
    _clear(tree)
    for number, archive in enumerate(archives):
        unpack(archive, tree)
        if number == 0:
            drop_wrapping_folder(tree)
    write_atomically(_record_of(tree), json.dumps(names))


def sync(manifest: Path, tree: Path) -> None:
    wanted: Mapping[str, str] = json.loads(manifest.read_bytes())
    present = _recall(tree)
    if not isinstance(present, dict):
        _clear(tree)
        present = {}
    changed = [name for name, value in wanted.items() if present.get(name) != value]
    stale = [*(present.keys() - wanted.keys()), *(name for name in changed if name in present)]
    if not (changed or stale):
        return
    # If this is stopped halfway, the next call must not trust these files.
    write_atomically(_record_of(tree), json.dumps(present | dict.fromkeys([*changed, *stale], _UNKNOWN)))
    for name in stale:
        _remove(tree / name, tree)
    checkout = location_of(manifest)
    for name in changed:
        _copy(checkout / name, tree / name, wanted[name])
    write_atomically(_record_of(tree), json.dumps(wanted))


def _remove(path: Path, tree: Path) -> None:
    """Empty folders go too: a glob can see them, and a file may take their place."""
    # After a stop halfway, a link can stand where this name had a folder.
    if any(parent.is_symlink() for parent in path.parents if parent.is_relative_to(tree) and parent != tree):
        return
    if path.is_symlink() or path.is_file():
        path.unlink()
    folder = path.parent
    while folder != tree and folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()
        folder = folder.parent


def _copy(source: Path, path: Path, value: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # The build may have written a file of this name.
    path.unlink(missing_ok=True)
    if value.startswith(LINK):
        path.symlink_to(value[1:])
        return
    digest = hashlib.sha256()
    if source.is_file():
        with source.open("rb") as original, path.open("wb") as copy:
            while chunk := original.read(_CHUNK_BYTES):
                digest.update(chunk)
                copy.write(chunk)
    if not path.exists() or digest.hexdigest() != value[1:]:
        raise UserError(f"{source} changed after the build began. Run the command again.")
    path.chmod(0o755 if value.startswith(PROGRAM) else 0o644)
