"""Assembles build environments (root file systems) from layers of locked packages.

Each package is unpacked once, under its hash. A root is a tree of hard links to those files, so roots that share layers
share disk space, and a refreshed lock unpacks only what changed.
"""

import hashlib
import json
import os
import tarfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from rocm_wheels.base.cache_folder import use
from rocm_wheels.base.errors import UserError, did_you_mean
from rocm_wheels.base.files import sha256_of
from rocm_wheels.base.records import read_json
from rocm_wheels.sandbox import amd_archives, conda_packages, layout
from rocm_wheels.sandbox.amd_links import join_sdk
from rocm_wheels.sandbox.baseline import install_baseline, link_local_libraries
from rocm_wheels.sandbox.debian_rocm import show_in_amd_layout
from rocm_wheels.sandbox.debs import unpack_deb
from rocm_wheels.sandbox.seals import kept_intact
from rocm_wheels.sandbox.trees import link_tree, put_link, put_text

DEB = "deb"
# The kind of a tar file that one of our own build steps made, to be unpacked at layout.LOCAL.
PREFIX = "prefix"
# Raise this when a change to the code makes the same archives unpack or combine differently.
_COMPOSITION = 3


@dataclass(frozen=True)
class Release:
    name: str
    version: str


@dataclass(frozen=True)
class Archive:
    file: Path
    sha256: str
    unpacked_kib: int
    kind: str = DEB
    # The name and version of a package that is not Debian's. A .deb file states its own.
    package: Release | None = None
    # Whether this Debian package is a part of ROCm.
    is_rocm: bool = False

    @property
    def key(self) -> str:
        """Names what the archive unpacks to."""
        return self.sha256 if self.kind == DEB else f"{self.sha256}-{self.kind}"


@dataclass(frozen=True)
class Layer:
    archives: Sequence[Archive]
    links: Mapping[str, str]
    files: Mapping[str, str]
    # The fingerprint of an installed ROCm, which is mounted, not unpacked; see repositories/local.bzl.
    installed: str = ""


def read_layer(path: Path) -> Layer:
    layer = read_json(Layer, path)
    for archive in layer.archives:
        if archive.kind not in (kinds := (DEB, PREFIX, *amd_archives.KINDS, *conda_packages.KINDS)):
            raise UserError(f"{path}: {archive.kind!r} is no kind of archive. {did_you_mean(archive.kind, kinds)}")
    return replace(layer, archives=[replace(a, file=path.parent / a.file) for a in layer.archives])


def check_hash(archive: Archive) -> None:
    if (found := sha256_of(archive.file)) != archive.sha256:
        raise UserError(
            f"{archive.file} has the SHA-256 {found}, but the lock says {archive.sha256}. "
            "Run `bazel clean --expunge` to fetch it again."
        )


class Store:
    def __init__(self, cache: Path) -> None:
        self.packages = cache / "packages"
        self._roots = cache / "roots"

    def unpacked(self, archive: Archive) -> Path:
        """Returns the folder with one archive's files. It exists once `rootfs` has been called with that archive."""
        return self.packages / f"{archive.key}-{_COMPOSITION}"

    def bytes_to_unpack(self, layers: Sequence[Layer]) -> int:
        archives = (archive for layer in layers for archive in layer.archives)
        return sum(a.unpacked_kib << 10 for a in archives if not self.unpacked(a).exists())

    def rootfs(self, layers: Sequence[Layer]) -> Path:
        """Returns the rootfs that holds these layers, later ones over earlier ones."""
        layers = [Layer([], {}, layout.SYSTEM_FILES), *layers]
        identity = [[[(a.key, a.is_rocm) for a in layer.archives], layer.links, layer.files] for layer in layers]
        has_mount = any(layer.installed for layer in layers)
        digest = hashlib.sha256(json.dumps([_COMPOSITION, identity, has_mount], sort_keys=True).encode())
        rootfs = self._roots / digest.hexdigest()[:32]
        archives = [archive for layer in layers for archive in layer.archives]
        for archive in archives:
            use(self.unpacked(archive))
        with kept_intact(rootfs) as partial:
            # Even for an existing rootfs, unpack any package that was cleaned up: steps look up a file's owner there.
            wanted = [archive for archive in archives if partial or not self.unpacked(archive).exists()]
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                list(pool.map(self._unpack, sorted(wanted, key=lambda a: -a.unpacked_kib)))
            if partial:
                self._compose(layers, partial)
        return rootfs

    def _unpack(self, archive: Archive) -> None:
        with kept_intact(self.unpacked(archive)) as partial:
            if partial:
                check_hash(archive)
                if archive.kind == DEB:
                    unpack_deb(archive.file, partial)
                elif archive.kind == PREFIX:
                    with tarfile.open(archive.file) as tar:
                        tar.extractall(partial / layout.LOCAL.lstrip("/"), filter="data")
                elif archive.kind in conda_packages.KINDS:
                    conda_packages.unpack_conda_package(archive.kind, archive.file, partial)
                else:
                    amd_archives.unpack_sdk_archive(archive.kind, archive.file, partial)

    def _compose(self, layers: Sequence[Layer], rootfs: Path) -> None:
        for name in layout.MERGED_INTO_USR:
            (rootfs / "usr" / name).mkdir(parents=True)
            (rootfs / name).symlink_to(f"usr/{name}")
        for layer in layers:
            for archive in layer.archives:
                link_tree(self.unpacked(archive), rootfs, rootfs)
            for name, target in layer.links.items():
                put_link(rootfs, name, target)
            for name, text in layer.files.items():
                put_text(rootfs, name, text)
        archives = [archive for layer in layers for archive in layer.archives]
        if any(archive.kind in amd_archives.KINDS for archive in archives):
            join_sdk(rootfs)
        if rocm := [self.unpacked(archive) for archive in archives if archive.is_rocm]:
            show_in_amd_layout(rootfs, rocm)
        if any(layer.installed for layer in layers):
            # Create the mount point now, since /opt is read-only by the time that the installed ROCm is mounted.
            (rootfs / amd_archives.ROCM).mkdir(parents=True, exist_ok=True)
        install_baseline(rootfs)
        link_local_libraries(rootfs, [self.unpacked(it) for it in archives if it.kind == conda_packages.SYSTEM_LIBRARY])
