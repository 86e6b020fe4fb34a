"""Adds files to a build environment. Existing files are hard links into the store, so they are replaced, not edited."""

import os
from pathlib import Path

from rocm_wheels.base.errors import UserError


def link_tree(source: Path, destination: Path, rootfs: Path) -> None:
    _make_folder(rootfs, destination)
    for entry in os.scandir(source):
        target = destination / entry.name
        if entry.is_dir(follow_symlinks=False):
            link_tree(Path(entry.path), target, rootfs)
        elif target.is_symlink() or not target.is_dir():
            # As with dpkg, a link never replaces a folder.
            target.unlink(missing_ok=True)
            os.link(entry.path, target, follow_symlinks=False)


def put_link(rootfs: Path, name: str, target: str) -> None:
    _vacate(rootfs, name).symlink_to(target)


def put_link_to(rootfs: Path, name: str, target: Path) -> None:
    """Makes a relative link, so that it leads to the same file from inside and outside the sandbox."""
    path = _vacate(rootfs, name)
    path.symlink_to(os.path.relpath(target, path.parent))


def put_text(rootfs: Path, name: str, text: str, mode: int = 0o644) -> None:
    path = _vacate(rootfs, name)
    path.write_text(text, encoding="utf-8")
    path.chmod(mode)


def _make_folder(rootfs: Path, folder: Path) -> None:
    # This runs outside the sandbox, where an absolute link would lead to the host's own files.
    if not folder.resolve().is_relative_to(rootfs.resolve()):
        raise UserError(f"{folder} leads out of the build environment. Correct the stack's packages or links.")
    folder.mkdir(parents=True, exist_ok=True)


def _vacate(rootfs: Path, name: str) -> Path:
    path = rootfs / name.lstrip("/")
    _make_folder(rootfs, path.parent)
    path.unlink(missing_ok=True)
    return path
