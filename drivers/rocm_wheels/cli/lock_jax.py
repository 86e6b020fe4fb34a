"""Pins JAX's source, its Bazel and all that its build downloads. docs/guides/jax.md says when to run this."""

import argparse
import dataclasses
import os
import re
import sys
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.building.jax.lock import Order, make_lock
from rocm_wheels.building.jax.lock_file import JaxLock, read_lock
from rocm_wheels.building.jax.requests import LockRequest
from rocm_wheels.stacks.lock_file import write_lock
from rocm_wheels.stacks.locking.git import check_ref, repository_name
from rocm_wheels.stacks.locking.pins import Pin


def _parse(arguments: list[str], label: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=f"bazelw run {label} --", description=__doc__)
    parser.add_argument(
        "--ref", help="a branch, tag or commit (default: keep the lock, and add what the checkouts need)"
    )
    parser.add_argument(
        "--repository", help="default: ROCm/rocm-jax for a ref that starts with rocm-jax-, else ROCm/jax"
    )
    parser.add_argument("--bazel-version", default="", metavar="X.Y.Z", help="default: the tree's .bazelversion")
    parser.add_argument("--output", type=Path, help="the lock to write (default: third_party/jax/lock.json)")
    return parser.parse_args(arguments)


def _pin(options: argparse.Namespace) -> Pin | None:
    if options.ref is None:
        if options.repository is not None:
            raise UserError("--repository needs a branch, tag or commit. Pass --ref too.")
        return None
    ref = check_ref(options.ref.strip())
    default = "ROCm/rocm-jax" if ref.startswith("rocm-jax-") else "ROCm/jax"
    return Pin(repository_name(options.repository or default), ref)


def _old_lock(output: Path, *, is_needed: bool) -> JaxLock:
    try:
        return read_lock(output) if output.exists() else JaxLock()
    except UserError:
        if is_needed:
            raise
        return JaxLock()


def lock_jax(request: LockRequest, host: Host, arguments: list[str]) -> None:
    options = _parse(arguments, request.label)
    request = dataclasses.replace(
        request,
        rootfs=dataclasses.replace(request.rootfs, layers=[layer.absolute() for layer in request.rootfs.layers]),
        checkouts={name: manifest.absolute() for name, manifest in request.checkouts.items()},
        # Only this file of pip is among the runfiles, so follow its link to find the rest.
        pip=(request.pip / "pip/__init__.py").resolve().parents[1],
    )
    sys.path.append(str(request.rattler.resolve().parent))
    # `bazel run` starts a program in its runfiles, but the user's paths are relative to where they ran it.
    os.chdir(os.environ["BUILD_WORKING_DIRECTORY"])
    workspace = Path(os.environ.get("BUILD_WORKSPACE_DIRECTORY", "."))
    output = options.output or workspace / "third_party/jax/lock.json"
    if output.is_dir():
        raise UserError(f"{output} is a folder. Give --output a file, such as {output / 'lock.json'}.")
    if not re.fullmatch(r"(\d+\.\d+\.\d+)?", version := options.bazel_version.strip().removeprefix("v")):
        raise UserError(f"--bazel-version is {version!r}. Give three numbers, such as 7.7.1.")
    pin = _pin(options)
    lock = make_lock(request, Order(pin, version, workspace), _old_lock(output, is_needed=pin is None), host)
    write_lock(output, lock.text())
