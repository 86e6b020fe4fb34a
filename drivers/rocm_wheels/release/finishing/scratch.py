"""Room for a step's large temporary files, which /tmp may not have."""

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path

from rocm_wheels.base.files import locked, remove_tree
from rocm_wheels.base.host import Host


@contextlib.contextmanager
def scratch_folder(host: Host, output: Path) -> Iterator[Path]:
    """The folder follows from the output's path, so each attempt clears what a killed one left."""
    folder = host.cache / "scratch" / hashlib.sha256(bytes(output.absolute())).hexdigest()[:16]
    with locked(folder.with_suffix(".lock")):
        remove_tree(folder)
        folder.mkdir()
        try:
            yield folder
        finally:
            remove_tree(folder)
