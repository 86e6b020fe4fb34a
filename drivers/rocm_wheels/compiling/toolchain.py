"""Reads a toolchain's files from outside the sandbox, without running any of them."""

import errno
import hashlib
import itertools
import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import sha256_of
from rocm_wheels.sandbox.bubblewrap import Sandbox

_MAX_LINKS = 40


def fingerprint(sandbox: Sandbox, patterns: Sequence[str]) -> str:
    """Hashes the content of toolchain files, so that their mtimes and where they are unpacked do not matter.

    A pattern may match nothing: some builds of clang have no shared libraries.
    """
    files = dict.fromkeys(file for pattern in patterns for file in _matches(sandbox, pattern))
    if not files:
        raise UserError(f"the toolchain has no file {' or '.join(patterns)}. Refresh the stack's lock.")
    return hashlib.sha256("".join(f"{file.name} {sha256_of(file)}\n" for file in files).encode()).hexdigest()


def knows_launcher(hipcc: Path) -> bool:
    """Tells whether a hipcc reads HIP_CLANG_LAUNCHER. Those before ROCm 7.13 ignore it without a word."""
    return hipcc.is_file() and b"HIP_CLANG_LAUNCHER" in hipcc.read_bytes()


def resolve(sandbox: Sandbox, inside: str) -> Path:
    """Returns where a path lies on the host, after following its links as a process in the sandbox would."""
    reached, ahead, links = PurePosixPath("/"), list(PurePosixPath(inside).parts), 0
    while ahead:
        part = ahead.pop(0)
        step = reached.parent if part == ".." else reached / part
        is_mount = str(step) in ("/", *sandbox.read_only, *sandbox.writable)
        if is_mount or not sandbox.on_host(str(step)).is_symlink():
            reached = step
        elif (links := links + 1) > _MAX_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), inside)
        else:
            ahead[:0] = sandbox.on_host(str(step)).readlink().parts
    return sandbox.on_host(str(reached))


def _matches(sandbox: Sandbox, pattern: str) -> list[Path]:
    path = PurePosixPath(pattern)
    top = PurePosixPath(*itertools.takewhile(set("*?[").isdisjoint, path.parts))
    folder = resolve(sandbox, str(top))
    names = [top] if top == path else [top / f.relative_to(folder) for f in folder.glob(str(path.relative_to(top)))]
    return sorted(file for file in (resolve(sandbox, str(name)) for name in names) if file.is_file())
