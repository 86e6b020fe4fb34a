"""Refuses a checkout whose submodules were not fetched, since a build downloads nothing."""

import re
from collections.abc import Iterator
from pathlib import Path

from rocm_wheels.base.errors import UserError, first_few
from rocm_wheels.base.records import read_code

# torch's build needs the submodules of this submodule, and they show whether the checkout was recursive.
_NESTED = "third_party/fbgemm"


def check_submodules(top: Path, optional: str = "") -> None:
    if missing := [path for path in _empty_submodules(top) if path != optional]:
        raise UserError(
            f"{top} lacks the submodules {first_few(missing)}, and a build downloads nothing. "
            "Run `git submodule update --init --recursive` there."
        )


def _empty_submodules(top: Path) -> Iterator[str]:
    for parent in (".", _NESTED):
        for path in re.findall(r"^\s*path\s*=\s*(.*\S)", read_code(top / parent / ".gitmodules"), re.M):
            # git makes an empty folder for each submodule. With no folder at all, only the entry was left behind.
            if (folder := top / parent / path).is_dir() and not any(folder.iterdir()):
                yield Path(parent, path).as_posix()
