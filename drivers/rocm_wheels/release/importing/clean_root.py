"""Cuts the build environment down to what a user's machine can be expected to have, for the import check."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from debian.deb822 import PkgRelation

from rocm_wheels.release.finishing.build_root import SYSTEM_LIBRARY_FOLDERS, BuildRoot, control_of, package_name
from rocm_wheels.release.finishing.linking import read_linking
from rocm_wheels.release.finishing.policy import system_libraries
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox
from rocm_wheels.sandbox.store import Archive, Layer
from rocm_wheels.wheel.audit.supplied import is_rocm_library

# Python's standard library runs a shell and ldconfig, and any Linux has these packages.
_ANY_LINUX = ("base-files", "coreutils", "dash", "libc-bin")
# The folders of AMD's SDK that only builds need. The check hides them.
_BUILD_FOLDERS = (
    *(f"{part}/{name}" for part in (".", "llvm", "lib/llvm") for name in ("bin", "include", "lib/clang", "lib/cmake")),
    *(f"lib/{part}/{name}" for part in ("host-math", "rocm_sysdeps") for name in ("include", "lib/cmake")),
)


def clean_root(root: BuildRoot, external: Collection[str], empty: Path) -> tuple[Sandbox, list[str]]:
    """Returns a sandbox with no LD_LIBRARY_PATH, and the folders that would be on it for AMD's SDK.

    `external` are further sonames that the user's system has. `empty` is an empty folder.
    """
    full = root.sandbox
    mounts, folders = {}, []
    for part in _sdk_parts(root):
        mounts[part] = full.on_host(part)
        hidden = (root.resolve(f"{part}/{name}") for name in _BUILD_FOLDERS)
        mounts |= {it: empty for it in hidden if it.startswith(f"{part}/") and full.on_host(it).is_dir()}
        for folder in (*root.sdk_library_folders, *root.compiler_library_folders):
            folders.append(root.resolve(folder.replace(root.sdk.rocm_path, part, 1)))
    folders = [folder for folder in folders if full.on_host(folder).is_dir()]

    owners = _owners(root, {*external, *_needed_by_sdk(root, folders)})
    kept = _with_dependencies(root, {*_ANY_LINUX, *map(package_name, owners)})
    archives = [archive for archive in root.debs if package_name(archive) in kept]
    archives += [it for it in root.archives if it.kind == "conda-python" or (it.package and it in owners)]
    links = {name: target for layer in root.layers for name, target in layer.links.items() if ".so." in name}
    # The tree is mounted read-only, so each mount point must already exist in it.
    tree = root.store.root([Layer(archives, links, {f"{part}/.mount": "" for part in _sdk_parts(root)})])
    environment = {name: value for name, value in full.environment.items() if name != "LD_LIBRARY_PATH"}
    return replace(full, root=tree, environment=environment, read_only=mounts), folders


def _needed_by_sdk(root: BuildRoot, folders: Sequence[str]) -> Iterator[str]:
    """Yields the sonames that the SDK's libraries link to, since AMD's archives list no dependencies."""
    for file in (file for folder in folders for file in root.sandbox.on_host(folder).glob("*.so*")):
        if not file.is_symlink() and file.is_file() and (linking := read_linking(file)):
            yield from linking.needed


def _owners(root: BuildRoot, external: Collection[str]) -> set[Archive]:
    """Returns the packages of the libraries that a user's system has."""
    paths = set()
    for folder in SYSTEM_LIBRARY_FOLDERS:
        for name in os.listdir(root.sandbox.on_host(folder)):
            if name in system_libraries() or name in external or is_rocm_library(name):
                path = root.resolve(f"{folder}/{name}")
                # Skip a library in /usr/local that only shares a name with one of ROCm's, such as OpenMP. Wheels bundle
                # it.
                paths |= {path} if name in external or not path.startswith(layout.LOCAL) else set()
    return {owner for owner in map(root.owner, paths) if owner}


def _with_dependencies(root: BuildRoot, wanted: set[str]) -> set[str]:
    packages = {package_name(it): it for it in root.debs if not package_name(it).endswith("-dev")}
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


def _sdk_parts(root: BuildRoot) -> Sequence[str]:
    """Returns the folders of AMD's SDK that users have: all its wheels except devel, or else the whole SDK."""
    if site := root.sdk.site_packages:
        return [f"{site}/{name}" for name in sorted(os.listdir(root.sandbox.on_host(site))) if "_devel" not in name]
    return [root.sdk.rocm_path] if root.has_amds_sdk else []
