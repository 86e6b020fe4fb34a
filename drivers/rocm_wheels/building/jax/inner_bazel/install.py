"""Unpacks conda-forge's Bazel and its Java. They find their libraries by relative paths, so no installer runs."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from rocm_wheels.base.cache_folder import use
from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import GIB, created_once
from rocm_wheels.base.host import Host
from rocm_wheels.sandbox.conda_packages import extract

# 2100-01-01. Bazel considers its install base corrupt unless every file is dated at least nine years ahead.
_FAR_FUTURE = 4102444800
_DISK_BYTES = GIB


def install_bazel(packages: Sequence[Path], host: Host) -> Path:
    """Returns the prefix. Each package's file is named after its SHA-256."""
    identity = hashlib.sha256(" ".join(sorted(package.name for package in packages)).encode()).hexdigest()
    prefix = host.cache / "packages" / f"{identity}-bazel"
    use(prefix)
    with created_once(prefix) as partial:
        if partial:
            host.require_disk(_DISK_BYTES, "JAX's Bazel")
            for package in packages:
                extract(package, partial, lambda name: not name.startswith("info/"))
            if not install_base(partial).is_dir():
                raise UserError(
                    "the packages of JAX's Bazel hold no Bazel. Write the lock anew with //wheels:jax.lock."
                )
            for file in install_base(partial).rglob("*"):
                os.utime(file, (_FAR_FUTURE, _FAR_FUTURE), follow_symlinks=False)
            # From version 8 on, Bazel locks this file. The prefix is mounted read-only, so link it into /tmp.
            (lock := install_base(partial).with_suffix(".lock")).unlink(missing_ok=True)
            lock.symlink_to("/tmp/bazel-install.lock")
    return prefix


def install_base(prefix: Path) -> Path:
    bases = prefix / "share/bazel/install"
    return next((tools.parent for tools in bases.glob("*/embedded_tools")), bases / "missing")


def version_of(prefix: Path) -> str:
    return (install_base(prefix) / "build-label.txt").read_text(encoding="utf-8").partition("-")[0].strip()
