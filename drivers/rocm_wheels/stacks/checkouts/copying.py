"""Copies the files that a manifest lists out of their checkout."""

import fnmatch
import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import sha256_of
from rocm_wheels.stacks.manifests import FILE, LINK, PROGRAM

_CHUNK_BYTES = 1 << 20


def matching(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """A * matches slashes too, and a pattern that starts with ! makes exceptions."""
    wanted = _any_of(pattern for pattern in patterns if not pattern.startswith("!"))
    excepted = _any_of(pattern[1:] for pattern in patterns if pattern.startswith("!"))
    return [name for name in names if wanted.match(name) and not excepted.match(name)]


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")


def is_program(file: Path) -> bool:
    """Decides by content whether a file is executable, since Bazel's cache keys leave out file modes."""
    with file.open("rb") as content:
        return content.read(4).startswith((b"#!", b"\x7fELF"))


def value_of(file: Path) -> str:
    """Returns what a manifest would say of one of Bazel's files."""
    return (PROGRAM if is_program(file) else FILE) + sha256_of(file)


def read_checked(source: Path, sha256: str) -> bytes:
    if source.is_file() and hashlib.sha256(content := source.read_bytes()).hexdigest() == sha256:
        return content
    raise _changed(source)


def copy_checked(source: Path, path: Path, value: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # The build may have written a file of this name.
    path.unlink(missing_ok=True)
    if value.startswith(LINK):
        path.symlink_to(value[1:])
        return
    digest = hashlib.sha256()
    if source.is_file():
        with source.open("rb") as original, path.open("wb") as copy:
            while chunk := original.read(_CHUNK_BYTES):
                digest.update(chunk)
                copy.write(chunk)
    if not path.exists() or digest.hexdigest() != value[1:]:
        raise _changed(source)
    path.chmod(mode_of(value))


def mode_of(value: str) -> int:
    return 0o755 if value.startswith(PROGRAM) else 0o644


def _changed(source: Path) -> UserError:
    return UserError(f"{source} changed after the build began. Run the command again.")
