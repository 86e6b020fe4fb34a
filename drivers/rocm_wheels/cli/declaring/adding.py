"""Lays a declaration out in a user's repository: beside the project if it is a folder there, and else in packages/."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import sha256_of
from rocm_wheels.base.host import Host
from rocm_wheels.cli.declaring.declaration import Declaration, libraries_tag, repository
from rocm_wheels.cli.declaring.folders import ignored_by_git, project_files
from rocm_wheels.cli.declaring.repository import Changes, build_file, text_of
from rocm_wheels.cli.declaring.sources import Source
from rocm_wheels.cli.declaring.starlark import Code, call, literal
from rocm_wheels.cli.declaring.torch import PrebuiltTorch
from rocm_wheels.cli.declaring.workspace import label_safe, package_of
from rocm_wheels.stacks.locking.index import local_path

# Where a project in the repository has its locks, apart from any requirements.txt of its own.
_LOCKS = "wheel-locks/"
_LIBRARIES_LOCK = "//third_party/libraries:lock.json"
_LIBRARIES_TAG = re.compile(r"""^\w+\.libraries\(\s*lock\s*=\s*["']([^"']+)""", re.M)
_BUILD_FILES = ("BUILD", "BUILD.bazel")
_CONFIG_FILES = "project_files"
_TEST_FILE = re.compile(r"(tests?)/(.*/)?(test_[^/]*|[^/]*_test)\.py")


def own_files(top: Path) -> list[Path]:
    """Returns what `init` and `add` write, which is no part of a project at the repository's top."""
    names = ".bazelignore .bazelrc .bazelversion MODULE.bazel MODULE.bazel.lock bazelw user.bazelrc config/BUILD.bazel"
    declared = (file.parent for file in top.glob("packages/*/*.MODULE.bazel"))
    return [
        *(top / name for name in names.split()),
        top / "third_party/rules_rocm",
        top / "third_party/libraries",
        *declared,
    ]


def libraries_lock(top: Path) -> Path:
    """Returns the repository's lock of system libraries, or where it would be."""
    named = _LIBRARIES_TAG.search(text_of(top / "MODULE.bazel"))
    return top / (named[1] if named else _LIBRARIES_LOCK).replace(":", "/").lstrip("/")


def plan_addition(
    top: Path, source: Source, declaration: Declaration, torch: PrebuiltTorch | None, host: Host
) -> tuple[str, Changes]:
    """Returns the target's label, and the changes that declare it."""
    name, changes = declaration.name, Changes(top)
    folder = Path(source.folder) if source.folder else top / package_of(name)
    if not folder.is_relative_to(top):
        raise UserError(f"{folder} lies outside the repository {top}. Move it inside, or give its sdist or git URL.")
    package = folder.relative_to(top).as_posix().removeprefix("." if folder == top else "")
    label, locks_in = f"//{package}:{name}", _LOCKS if source.folder else ""
    if re.search(rf"""\bname\s*=\s*["']{name}["']""", text_of(build_file(folder))):
        raise UserError(f"{label} is declared already, in {build_file(folder)}. Edit it there, or remove it first.")
    declaration = _with_torch(declaration, torch, top, folder / locks_in) if torch else declaration

    attributes, tag, tests = {"name": name, **declaration.attributes}, "", ""
    if source.folder:
        files = [it for it in project_files(folder, own_files(top)) if it not in _BUILD_FILES]
        attributes["srcs"] = _sources(folder, files, changes)
        tests = _tests(name, files)
    elif source.requirement or source.commit:
        attributes["archive"], tag = f"@{repository(name, 'source')}", _source_tag(name, source)
    else:
        attributes["archive"] = label_safe(source.file_name)
        changes.copy(folder / label_safe(source.file_name), source.archive(host))
    rules = '"rocm_wheel", "rocm_wheel_test"' if tests else '"rocm_wheel"'
    load = f'load("@rules_rocm//rules_rocm:defs.bzl", {rules})\n\n'
    changes.append(build_file(folder), load + call("rocm_wheel", attributes) + tests)
    for file, text in declaration.lock_files().items():
        changes.create_text(folder / locks_in / file, text)
    for_the_module = _add_libraries(changes, declaration.libraries)
    if part := declaration.module_part(package, locks_in=locks_in, source_tag=tag):
        changes.create_text(folder / (file := f"{locks_in}{name}.MODULE.bazel"), part)
        for_the_module += f"include({literal(f'//{package}:{file}')})\n"
    changes.append(top / "MODULE.bazel", for_the_module)
    return label, changes


def _add_libraries(changes: Changes, lock: str) -> str:
    """Returns the lines that MODULE.bazel still needs for the lock."""
    if lock != text_of(file := libraries_lock(changes.top)):
        changes.extend(file, lock)
    if not lock or _LIBRARIES_TAG.search(text_of(changes.top / "MODULE.bazel")):
        return ""
    changes.append(build_file(file.parent), "")
    return libraries_tag(_LIBRARIES_LOCK)


def _with_torch(declaration: Declaration, torch: PrebuiltTorch, top: Path, locks_folder: Path) -> Declaration:
    option = torch.place.option if torch.place else ""
    locks = {**declaration.locks, "torch": f"{option}torch=={torch.version} --hash=sha256:{sha256_of(torch.file)}\n"}
    path = local_path(torch.place.url) if torch.place and not torch.place.is_index else None
    if path and path.is_relative_to(top):
        # pip takes this as relative to the lock, so it holds in every clone.
        relative = f'--find-links "{os.path.relpath(path, locks_folder)}"\n'
        locks = {use: text.replace(option, relative) for use, text in locks.items()}
    deps = sorted([*declaration.attributes.get("deps", []), f"@{repository(declaration.name, 'torch')}"])
    return replace(declaration, attributes={**declaration.attributes, "deps": deps}, locks=locks)


def _source_tag(name: str, source: Source) -> str:
    attributes: Mapping[str, object] = {"name": repository(name, "source")}
    if source.requirement:
        return call("rocm.sdist", {**attributes, "requirement": source.requirement, "sha256": source.sha256})
    submodules = {it["path"]: f"{it['repository']}@{it['commit']}" for it in source.submodules}
    attributes = {**attributes, "commit": source.commit, "repository": source.repository}
    return call("rocm.git_source", {**attributes, **({"submodules": submodules} if submodules else {})})


def _sources(folder: Path, files: list[str], changes: Changes) -> Code:
    """`init` makes config/ a Bazel package. A project that has files there gets them through a target of it."""
    config = folder / "config/BUILD.bazel"
    inside = [it.removeprefix("config/") for it in files if it.startswith("config/")]
    if not inside or folder != changes.top or not config.is_file():
        return _glob(folder, files)
    group = {"name": _CONFIG_FILES, "srcs": _glob(config.parent, inside), "visibility": ["//:__pkg__"]}
    if _CONFIG_FILES not in text_of(config):
        changes.append(config, call("filegroup", group))
    others = _glob(folder, [it for it in files if not it.startswith("config/")])
    return Code(f"{others.text} + {literal([f'//config:{_CONFIG_FILES}'])}")


def _glob(folder: Path, files: list[str]) -> Code:
    """Takes whole folders, so that new files count, but none of what lies beside them: it may be ignored or huge."""
    folders = {parent for name in files for parent in PurePosixPath(name).parents[:-1]}
    if inner := sorted(it / name for it in folders for name in _BUILD_FILES if (folder / it / name).is_file()):
        raise UserError(
            f"{folder / inner[0]} makes its folder a Bazel package, whose files the project's target cannot take. "
            "Remove that file, or give the project's sdist or git URL."
        )
    patterns = sorted({name.partition("/")[0] + "/**" * ("/" in name) for name in files})
    # A library that was built in place must not stand in for the one that this build makes.
    built = [] if any(name.endswith(".so") for name in files) else ["**/*.so"]
    ignored = [
        it + "**" * it.endswith("/") for it in ignored_by_git(folder) if f"{it.partition('/')[0]}/**" in patterns
    ]
    ignored = [it for it in ignored if not re.search(r"__pycache__|\.egg-info|\.so$", it)]
    left_out = literal(sorted(["**/*.egg-info/**", "**/__pycache__/**", *built, *ignored]), "    ")
    return Code(f"glob(\n    {literal(patterns, '    ')},\n    exclude = {left_out},\n)")


def _tests(name: str, files: list[str]) -> str:
    if not (folders := sorted({found[1] for found in map(_TEST_FILE.fullmatch, files) if found})):
        return ""
    srcs = Code(f"glob({literal([f'{it}/**/*.py' for it in folders])})")
    return "\n" + call("rocm_wheel_test", {"name": f"{name}_test", "srcs": srcs, "wheel": f":{name}"})
