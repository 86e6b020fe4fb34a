"""The content of a placeholder, which a build gets in place of a Python file that it only copies."""

import hashlib
import os
from pathlib import Path

WAY_OUT = "Take it out of `copy_only`, or build with --//config:placeholders=false."
# Every placeholder contains this text, which is how one is recognised.
MARK = f", of which it has only a placeholder. {WAY_OUT}"


def placeholder(name: str) -> bytes:
    """The content includes the file's path, so a copy can be identified wherever it ends up in the wheel."""
    message = f"error: the build ran {name}{MARK}"
    return f"raise SystemExit({message!a})\n".encode()


def placeholder_sha256(name: str) -> str:
    return hashlib.sha256(placeholder(name)).hexdigest()


def find_placeholders(tree: Path) -> list[str]:
    found = []
    for parent, _, files in os.walk(tree):
        for path in (Path(parent, file) for file in files if file.endswith(".py")):
            content = placeholder(name := path.relative_to(tree).as_posix())
            if path.lstat().st_size == len(content) and not path.is_symlink() and path.read_bytes() == content:
                found.append(name)
    return sorted(found)
