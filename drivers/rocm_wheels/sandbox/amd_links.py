"""Links the parts of AMD's SDK together in the build environment, as `rocm-sdk init` would.

AMD's `rocm_sdk` package finishes its own install on first use. The build environment is read-only, so that work must be
done here in advance.
"""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.records import read_user_text
from rocm_wheels.sandbox.amd_archives import ROCM, SITE_PACKAGES

# These stay symbolic links, since they find the rest of LLVM from their resolved path.
_KEPT_SYMLINKS = ("amdclang", "amdclang++", "amdclang-cl", "amdclang-cpp", "amdflang", "amdlld", "amdllvm")
_RELOCK = "Lock the SDK anew with `rocm-wheels lock`."


def join_sdk(rootfs: Path) -> None:
    site, rocm = rootfs.resolve() / SITE_PACKAGES, rootfs.resolve() / ROCM
    if not site.exists():
        _drop_stray_links(rocm)
        return
    if rocm.exists():
        raise UserError(f"the SDK is both a tarball and wheels. {_RELOCK}")
    trees = [path.parent for path in site.glob("_rocm_sdk_devel*/__init__.py") if not path.parent.is_symlink()]
    if len(trees) != 1:
        raise UserError(f"the SDK's wheels hold {len(trees)} devel trees, and need one rocm-sdk-devel. {_RELOCK}")
    (devel,) = trees
    _drop_stray_links(site)
    for record in sorted(site.glob("rocm_sdk_device*.dist-info/RECORD")):
        _link_device_files(record, devel)
    _harden_links(devel)
    rocm.symlink_to(devel.relative_to(rocm.parent))


def _symlinks(folder: Path) -> list[Path]:
    paths = (Path(parent, name) for parent, folders, files in os.walk(folder) for name in folders + files)
    return [path for path in paths if path.is_symlink()]


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _drop_stray_links(folder: Path) -> None:
    """Drops the links into packages that are not installed, and those that lead out of the SDK."""
    while stray := [p for p in _symlinks(folder) if not (os.path.exists(p) and _real(p).is_relative_to(folder))]:
        for link in stray:
            link.unlink()


def _harden_links(devel: Path) -> None:
    """Turns symbolic links into hard links, since programs look for the devel tree from their resolved path."""
    for link in _symlinks(devel):
        if link.is_file() and not (link.parent == devel / "bin" and link.name in _KEPT_SYMLINKS):
            target = _real(link)
            link.unlink()
            link.hardlink_to(target)


def _link_device_files(record: Path, devel: Path) -> None:
    site = devel.parent
    rows = {row.partition(",")[0]: row for row in read_user_text(record).splitlines() if row}
    for name in [name for name in rows if Path(name).match(".devel_links/*.json")]:
        for relative, target in _read_links(site, name):
            link = devel / relative
            folder = _real(link.parent)
            original = _real(folder / target)
            if not (folder.is_relative_to(site) and original.is_relative_to(site) and original.is_file()):
                raise UserError(f"{name} links {relative!r} to {target!r}, which is no file of the SDK. {_RELOCK}")
            if folder / link.name != original:
                folder.mkdir(parents=True, exist_ok=True)
                link.unlink(missing_ok=True)
                link.hardlink_to(original)
            rows.setdefault(f"{devel.name}/{relative}", f"{devel.name}/{relative},,")
    # The file is a hard link into the store, so replace it instead of writing to it.
    record.unlink()
    record.write_text("".join(f"{row}\n" for row in rows.values()), encoding="utf-8")


def _read_links(site: Path, name: str) -> Sequence[tuple[str, str]]:
    try:
        if not _real(site / name).is_relative_to(site):
            raise ValueError("it lies outside the SDK")
        links = json.loads(read_user_text(site / name))["links"]
        return [(os.fspath(link["relpath"]), os.fspath(link["target"])) for link in links]
    except (FileNotFoundError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise UserError(f"cannot read the device wheel's list of links {name}: {error!r}. {_RELOCK}") from error
