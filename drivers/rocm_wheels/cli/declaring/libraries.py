"""Turns the values of --with into layers, and locks those that come from conda-forge."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.cli.declaring.answers import recall, remember
from rocm_wheels.cli.declaring.repository import text_of
from rocm_wheels.stacks.locking.libraries import lock_libraries


@dataclass(frozen=True)
class Libraries:
    layers: Sequence[str]
    # Empty if the rules ship every one of them.
    lock: str


def choose_libraries(names: Sequence[str], host: Host, kept_lock: Path | None) -> Libraries:
    """`kept_lock` is a repository's lock, which the result extends. The file itself is not changed."""
    question = ("libraries", sorted(names))
    if not kept_lock and (answer := recall(Libraries, question, host)):
        return answer
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "lock.json")
        if kept_lock and kept_lock.exists():
            copy.write_text(text_of(kept_lock), encoding="utf-8")
        try:
            answer = Libraries(lock_libraries(names, copy, host.cache / "conda/rattler/index"), text_of(copy))
        except UserError as error:
            raise UserError(f"--with: {str(error).replace(str(copy), str(kept_lock))}") from error
    return answer if kept_lock else remember(answer, question, host)
