"""Reads what a project's files say, without running any of them."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from email.parser import HeaderParser
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.base.records import from_plain, read_code, read_user_text
from rocm_wheels.cli.declaring.options import read_requirement
from rocm_wheels.cli.declaring.sources import PROJECT_FILES, Source
from rocm_wheels.sandbox.archives import unpack_together
from rocm_wheels.stacks.locking.downloads import scratch_in_downloads
from rocm_wheels.stacks.rocm_libraries import libraries_used_by

# What PEP 518 assumes of a project that declares nothing.
_SETUPTOOLS = ["setuptools>=40.8.0"]
_IMPORTS_TORCH = re.compile(r"^(import|from) torch\b", re.M)
_NAME_IN_SETUP = re.compile(r"""\bsetup\(\s*name\s*=\s*(?:["']([\w.-]+)["']|(\w+))""")
_NAME_IN_CONFIG = re.compile(r"^\[metadata\](?:(?!^\[).)*?^name\s*[=:]\s*([\w.-]+)", re.M | re.S)


@dataclass(frozen=True)
class Project:
    name: str
    # Empty if only its build knows.
    version: str
    requires_python: str
    build_requires: Sequence[str]
    # None if only its build back end knows.
    requires: Sequence[str] | None
    imports_torch: bool
    is_sdist: bool
    libraries: Sequence[str]


def read_project(source: Source, host: Host) -> Project:
    with scratch_in_downloads(host) as scratch:
        (archive := scratch / source.file_name).symlink_to(source.archive(host))
        (tree := scratch / "tree").mkdir()
        unpack_together([archive], tree)
        try:
            return _read_tree(tree, source.file_name)
        except UserError as error:
            raise UserError(str(error).replace(str(tree), source.folder or source.file_name)) from error


def _read_tree(tree: Path, file_name: str) -> Project:
    if not any((tree / name).is_file() for name in PROJECT_FILES):
        raise UserError(f"{tree} has no pyproject.toml or setup.py at its top. Give the source of a Python project.")
    file = tree / "pyproject.toml"
    try:
        declared = tomllib.loads(read_user_text(file)) if file.exists() else {}
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{file} is not valid TOML: {error}. Correct it.") from error
    project, system = (from_plain(dict, declared.get(it, {}), f"{file}: {it}") for it in ("project", "build-system"))
    setup, metadata = read_code(tree / "setup.py"), HeaderParser().parsestr(read_code(tree / "PKG-INFO"))
    name = (
        project.get("name")
        or metadata["Name"]
        or _name_elsewhere(tree, declared)
        or re.split(r"-\d|\.tar", file_name)[0]
    )
    is_static = project and "dependencies" not in from_plain(
        list, project.get("dynamic", []), f"{file}: project.dynamic"
    )
    return Project(
        name=canonicalize_name(re.sub(r"[^A-Za-z0-9]+", "-", str(name)).strip("-") or "project"),
        version=str(project.get("version") or metadata["Version"] or ""),
        requires_python=str(project.get("requires-python") or metadata["Requires-Python"] or ""),
        build_requires=_requirements(system, "requires", _SETUPTOOLS, f"{file}: build-system"),
        requires=_requirements(project, "dependencies", [], f"{file}: project") if is_static else None,
        imports_torch=bool(_IMPORTS_TORCH.search(setup)),
        is_sdist=bool(metadata["Version"]),
        libraries=libraries_used_by(tree),
    )


def _name_elsewhere(tree: Path, declared: Mapping[str, Any]) -> object:
    """Looks in setup.cfg, setup.py and Poetry's table."""
    setup = read_code(tree / "setup.py")
    found = _NAME_IN_CONFIG.search(read_code(tree / "setup.cfg")) or _NAME_IN_SETUP.search(setup)
    if found and not found[1]:
        found = re.search(rf"""^{found[2]}\s*=\s*["']([\w.-]+)["']""", setup, re.M)
    match declared:
        case {"tool": {"poetry": {"name": name}}}:
            return name
    return found and found[1]


def _requirements(table: Mapping[str, object], key: str, default: list[str], where: str) -> list[str]:
    texts = from_plain(list, table.get(key, default), f"{where}.{key}")
    return [str(read_requirement(str(text), f"{where}.{key}")) for text in texts]
