"""Gives bazelw's pinned Bazel its modules from Debian's packages, so it needs no central registry.

Prints the path of an rc file that overrides each module. If the workspace itself depends on a module that Debian lacks,
it needs the registry anyway, and the rc file is empty.

usage: bazel_modules LOCK INSTALL_BASE CACHE
"""

import hashlib
import json
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from rocm_wheels.base.errors import UserError, report_failures
from rocm_wheels.base.files import created_once, find_workspace

_MODULE_NAME = re.compile(r'^module\(\s*name = "([^"]+)"', re.M)
# With `repo_name = None`, a line only raises the version of a module that something else needs.
_DEPENDENCY = re.compile(r'^bazel_dep\(name = "([^"]+)"(?!.*repo_name = None)', re.M)
_OWN_DEPENDENCY = re.compile(r"""^bazel_dep\([^)]*?\bname\s*=\s*["']([^"']+)""", re.M)


def rc_file_for(folder: Path, installed: Path) -> Path:
    """`installed` is the rc file with the overrides, and `folder` is where Bazel is run."""
    if workspace := find_workspace(folder):
        names = _OWN_DEPENDENCY.findall((workspace / "MODULE.bazel").read_text("utf-8", errors="surrogateescape"))
        if any((installed.parent / "empty" / name).exists() for name in names):
            # Use an empty file, since Bazel ignores every --bazelrc after /dev/null, including the user's own.
            (empty := installed.with_name("empty.bazelrc")).touch()
            return empty
    return installed


def install_modules(lock_file: Path, install_base: Path, cache: Path) -> Path:
    try:
        lock = json.loads(lock_file.read_bytes())
        packages = lock["layers"]["bazel"]["packages"]
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"{lock_file} is damaged ({error!r}). Restore it from version control.") from error
    digest = hashlib.sha256(json.dumps([packages, install_base.name, str(cache)]).encode()).hexdigest()
    folder = cache / "bazel" / f"modules-{digest[:12]}"
    with created_once(folder) as partial:
        if partial:
            for package in packages:
                unpack_locked(package, lock["snapshots"], partial)
            modules = _find_or_stub(partial, install_base)
            flags = (f"--override_module={name}={folder / path}" for name, path in sorted(modules.items()))
            lines = ["common --lockfile_mode=off", *(f"common {shlex.quote(flag)}" for flag in flags)]
            (partial / "bazelrc").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder / "bazelrc"


def unpack_locked(package: dict[str, Any], snapshots: dict[str, list[str]], folder: Path) -> None:
    # Imported here because every bazelw call runs this program, and only the first one downloads.
    from rocm_wheels.sandbox.debs import unpack_deb  # noqa: PLC0415
    from rocm_wheels.stacks.debian.mirrors import download_locked  # noqa: PLC0415

    deb = folder / f"{package['name']}.deb"
    deb.write_bytes(download_locked(package["path"], package["sha256"], snapshots[package["suite"]]))
    unpack_deb(deb, folder)


def _find_or_stub(folder: Path, install_base: Path) -> dict[str, Path]:
    """Returns each module's folder, with empty stubs for those that Bazel's built-in module names but never loads."""
    modules = {}
    for file in folder.glob("usr/share/bazel/*/*/MODULE.bazel"):
        for name in _MODULE_NAME.findall(file.read_text(encoding="utf-8")):
            modules[name] = file.parent.relative_to(folder)
    for name in _DEPENDENCY.findall((install_base / "embedded_tools/MODULE.bazel").read_text(encoding="utf-8")):
        if name not in modules:
            modules[name] = Path("empty", name)
            (folder / modules[name]).mkdir(parents=True)
            (folder / modules[name] / "MODULE.bazel").write_text(f'module(name = "{name}")\n', encoding="utf-8")
    return modules


if __name__ == "__main__":
    sys.exit(report_failures(lambda: print(rc_file_for(Path.cwd(), install_modules(*map(Path, sys.argv[1:]))))))
