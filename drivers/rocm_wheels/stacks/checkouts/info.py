"""Checks that a checkout is of the right project, and reads its version and git state for Bazel and the provenance."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.projects import projects_with
from rocm_wheels.stacks.checkouts.listing import git, is_git
from rocm_wheels.stacks.checkouts.submodules import check_submodules
from rocm_wheels.stacks.jax_trees import identify_folder
from rocm_wheels.stacks.source_needs import AOTRITONS_TRITON, stated_needs
from rocm_wheels.stacks.source_versions import stated_obstacle, stated_version, text_reader

# These all keep their version in version.txt, so it takes a package's folder to tell them apart.
_PACKAGES = projects_with("package")
_OF_JAX = ("jax", "jax_clang", "xla")


def commit_of(top: Path) -> str:
    return git(top, "rev-parse", "--verify", "--quiet", "HEAD", may_fail=True).strip() if is_git(top) else ""


def history(top: Path) -> dict[str, object]:
    commit = commit_of(top)
    is_dirty = bool(commit and git(top, "status", "--porcelain", "--", ":(exclude,glob)bazel-*"))
    state = f"at {commit}, {'with' if is_dirty else 'without'} local changes" if commit else "outside git"
    return {
        "commit": commit,
        "description": f"source: the checkout {top.name}, {state}",
        "dirty": is_dirty,
        "origin": f"a checkout {state}",
    }


def tree_info(top: Path, name: str) -> Mapping[str, object]:
    return _jax_info(top, name) if name in _OF_JAX else _torch_package_info(top, name)


def _torch_package_info(top: Path, name: str) -> dict[str, object]:
    """Returns the attributes of source_info that the history does not give."""
    file, version = stated_version(name, text_reader(top))
    if not version:
        raise UserError(f"{top / file} is missing or states no version. Name the top of a checkout of {name}.")
    if (package := _PACKAGES.get(name)) and not any((top / parent / package).is_dir() for parent in (".", "src")):
        raise UserError(f"{top} has no folder {package}. Name the top of a checkout of {name}.")
    if name == "pytorch" and (top / "debian/patches/series").is_file():
        # Debian removes the submodules, and its patches change the requirements.
        return {"kind": "debian", "project": name, "version": version}
    # AOTriton needs its Triton only to compile images.
    check_submodules(top, optional=AOTRITONS_TRITON if name == "aotriton" else "")
    python_project, folder = ("triton", top / AOTRITONS_TRITON) if name == "aotriton" else (name, top)
    return {
        "kind": "upstream",
        "needs": stated_needs(python_project, text_reader(folder)),
        "project": name,
        "version": version,
        **stated_obstacle(name, text_reader(top)),
    }


def _jax_info(top: Path, name: str) -> dict[str, str]:
    """Returns the fields of JaxTree for `jax`, and nothing for the other trees of JAX's build."""
    if name == "jax":
        return dataclasses.asdict(identify_folder(top))
    if name == "jax_clang":
        if not all((top / "bin" / program).is_file() for program in ("clang", "clang++")):
            raise UserError(f"{top} lacks bin/clang or bin/clang++. Name the top of an installed LLVM.")
        return {}
    is_workspace = any((top / file).is_file() for file in ("MODULE.bazel", "WORKSPACE", "WORKSPACE.bazel"))
    if not (is_workspace and (top / "xla").is_dir()):
        lack = "folder xla" if is_workspace else "MODULE.bazel or WORKSPACE"
        raise UserError(f"{top} has no {lack}. Name the top of a checkout of XLA.")
    return {}
