"""Unpacks archives with copies in place of symbolic links, which only some of Windows's users may make."""

import os
import shutil
import tarfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from rocm_wheels.sandbox.archives import drop_wrapping_folder, unpack


def unpack_tree(archives: Sequence[Path], tree: Path) -> None:
    """Lays the archives out as `unpack_together` does."""
    tree.mkdir(parents=True, exist_ok=True)
    links: dict[Path, str] = {}

    def without_links(member: tarfile.TarInfo, folder: str) -> tarfile.TarInfo | None:
        member = tarfile.data_filter(member, folder)
        if not member.issym():
            return member
        links[Path(member.name)] = member.linkname
        return None

    for number, archive in enumerate(archives):
        unpack(archive, tree, without_links)
        if number == 0:
            before = tree.stat()
            drop_wrapping_folder(tree)
            if not os.path.samestat(before, tree.stat()):
                links = {Path(*link.parts[1:]): target for link, target in links.items()}
    copy_links(tree, {tree / link: target for link, target in links.items()}, shutil.copy)


def copy_links(top: Path, links: Mapping[Path, str], copy: Callable[[str, str], object]) -> None:
    """Leaves out the links that lead nowhere, out of `top`, or round in a circle."""
    pending = {link: Path(os.path.normpath(link.parent / target)) for link, target in links.items()}
    pending = {link: it for link, it in pending.items() if it.is_relative_to(top) and not link.is_relative_to(it)}
    while existing := [link for link, target in pending.items() if target.exists()]:
        # A folder is copied once the links in it are made. Of folders that hold links to each other, any goes first.
        files = [link for link in existing if pending[link].is_file()]
        whole = (link for link in existing if not any(other.is_relative_to(pending[link]) for other in pending))
        for link in files or list(whole) or existing[:1]:
            target = pending.pop(link)
            link.parent.mkdir(parents=True, exist_ok=True)
            if target.is_dir():
                shutil.copytree(target, link, copy_function=copy, dirs_exist_ok=True)
            elif not link.exists():
                copy(str(target), str(link))
