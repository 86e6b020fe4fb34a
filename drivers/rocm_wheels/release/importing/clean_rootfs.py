"""Cuts the build environment down to what a user's machine can be expected to have, for the import check."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from debian.deb822 import PkgRelation

from rocm_wheels.release.finishing.build_rootfs import SYSTEM_LIBRARY_FOLDERS, BuildRootfs, control_of, package_name
from rocm_wheels.release.finishing.linking import read_linking
from rocm_wheels.release.finishing.policy import system_libraries
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox
from rocm_wheels.sandbox.store import Archive, Layer
from rocm_wheels.wheel.supplied import is_rocm_library

# Python's standard library runs a shell and ldconfig, and any Linux has these packages.
_ANY_LINUX = ("base-files", "coreutils", "dash", "libc-bin")
# The folders of AMD's SDK that only builds need. The check hides them.
_BUILD_FOLDERS = (
    *(f"{part}/{name}" for part in (".", "llvm", "lib/llvm") for name in ("bin", "include", "lib/clang", "lib/cmake")),
    *(f"lib/{part}/{name}" for part in ("host-math", "rocm_sysdeps") for name in ("include", "lib/cmake")),
)


def clean_rootfs(rootfs: BuildRootfs, external: Collection[str], empty: Path) -> tuple[Sandbox, list[str]]:
    """Returns a sandbox with no LD_LIBRARY_PATH, and the folders that would be on it for AMD's SDK.

    `external` are further sonames that the user's system has. `empty` is an empty folder.
    """
    full = rootfs.sandbox
    mounts, folders = {}, []
    for part in _sdk_parts(rootfs):
        mounts[part] = full.on_host(part)
        hidden = (rootfs.resolve(f"{part}/{name}") for name in _BUILD_FOLDERS)
        mounts |= {it: empty for it in hidden if it.startswith(f"{part}/") and full.on_host(it).is_dir()}
        for folder in (*rootfs.sdk_library_folders, *rootfs.compiler_library_folders):
            folders.append(rootfs.resolve(folder.replace(rootfs.sdk.rocm_path, part, 1)))
    folders = [folder for folder in folders if full.on_host(folder).is_dir()]

    owners = _owners(rootfs, {*external, *_needed_by_sdk(rootfs, folders)})
    kept = _with_dependencies(rootfs, {*_ANY_LINUX, *map(package_name, owners)})
    archives = [archive for archive in rootfs.debs if package_name(archive) in kept]
    archives += [it for it in rootfs.archives if it.kind == "conda-python" or (it.package and it in owners)]
    links = {name: target for layer in rootfs.layers for name, target in layer.links.items() if ".so." in name}
    # The tree is mounted read-only, so each mount point must already exist in it.
    tree = rootfs.store.rootfs([Layer(archives, links, {f"{part}/.mount": "" for part in _sdk_parts(rootfs)})])
    environment = {name: value for name, value in full.environment.items() if name != "LD_LIBRARY_PATH"}
    return replace(full, rootfs=tree, environment=environment, read_only=mounts), folders


def _needed_by_sdk(rootfs: BuildRootfs, folders: Sequence[str]) -> Iterator[str]:
    """Yields the sonames that the SDK's libraries link to, since AMD's archives list no dependencies."""
    for file in (file for folder in folders for file in rootfs.sandbox.on_host(folder).glob("*.so*")):
        if not file.is_symlink() and file.is_file() and (linking := read_linking(file)):
            yield from linking.needed


def _owners(rootfs: BuildRootfs, external: Collection[str]) -> set[Archive]:
    """Returns the packages of the libraries that a user's system has."""
    paths = set()
    for folder in SYSTEM_LIBRARY_FOLDERS:
        for name in os.listdir(rootfs.sandbox.on_host(folder)):
            if name in system_libraries() or name in external or is_rocm_library(name):
                path = rootfs.resolve(f"{folder}/{name}")
                # Skip a library in /usr/local that only shares a name with one of ROCm's, such as OpenMP. Wheels bundle
                # it.
                paths |= {path} if name in external or not path.startswith(layout.LOCAL) else set()
    return {owner for owner in map(rootfs.owner, paths) if owner}


def _with_dependencies(rootfs: BuildRootfs, wanted: set[str]) -> set[str]:
    packages = {package_name(it): it for it in rootfs.debs if not package_name(it).endswith("-dev")}
    providers = {name: package for package, it in packages.items() for name, *_ in _relations(it, "Provides")}
    providers |= {package: package for package in packages}
    kept: set[str] = set()
    pending = wanted & packages.keys()
    while pending:
        kept.add(package := pending.pop())
        for choices in _relations(packages[package], "Pre-Depends", "Depends"):
            pending |= set([providers[name] for name in choices if name in providers][:1]) - kept
    return kept


def _relations(archive: Archive, *fields: str) -> Iterator[list[str]]:
    control = control_of(archive.file)
    for text in filter(None, map(control.get, fields)):
        yield from ([choice["name"] for choice in choices] for choices in PkgRelation.parse_relations(text))


def _sdk_parts(rootfs: BuildRootfs) -> Sequence[str]:
    """Returns the folders of AMD's SDK that users have: all its wheels except devel, or else the whole SDK."""
    if site := rootfs.sdk.site_packages:
        return [f"{site}/{name}" for name in sorted(os.listdir(rootfs.sandbox.on_host(site))) if "_devel" not in name]
    return [rootfs.sdk.rocm_path] if rootfs.has_amds_sdk else []
