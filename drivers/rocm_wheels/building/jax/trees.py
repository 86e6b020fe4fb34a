"""Copies the source trees of a JAX build into its work folder. The user's checkouts are never written to."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from rocm_wheels.base.files import remove_tree, write_atomically
from rocm_wheels.building.jax.requests import Trees
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.archives import unpack_together
from rocm_wheels.stacks.checkouts.copying import copy_checked
from rocm_wheels.stacks.manifests import location_of

# Stands for a file's hash in a tree's record when the file's content is not known.
_UNKNOWN = ""


def folder_of(checkout: str) -> str:
    return f"{layout.WORK}/checkouts/{checkout}"


def place_trees(trees: Trees, work: Path) -> None:
    """If `work` has the trees from an earlier build, writes only what changed, so Bazel rebuilds only that."""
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
    # The first archive's name holds the commit, so equal names mean equal content.
    names = [archive.name for archive in archives]
    if _recall(tree) == names:
        return
    _clear(tree)
    unpack_together(archives, tree)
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
        copy_checked(checkout / name, tree / name, wanted[name])
    write_atomically(_record_of(tree), json.dumps(wanted))


def _remove(path: Path, tree: Path) -> None:
    """Removes a file, and the folders that this empties: a glob can see them, and a file may take their place."""
    # After an interrupted sync, a parent folder may have become a link. Do not delete through it.
    if any(parent.is_symlink() for parent in path.parents if parent.is_relative_to(tree) and parent != tree):
        return
    if path.is_symlink() or path.is_file():
        path.unlink()
    folder = path.parent
    while folder != tree and folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()
        folder = folder.parent
