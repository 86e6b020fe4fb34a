"""A folder in the cache for a step's large temporary files, for which /tmp may be too small."""

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path

from rocm_wheels.base.files import locked, remove_tree
from rocm_wheels.base.host import Host


@contextlib.contextmanager
def scratch_folder(host: Host, output: Path) -> Iterator[Path]:
    """The folder is named after the output's path, so each run of a step clears what a killed run left."""
    folder = host.cache / "scratch" / hashlib.sha256(bytes(output.absolute())).hexdigest()[:16]
    with locked(folder.with_suffix(".lock")):
        remove_tree(folder)
        folder.mkdir()
        try:
            yield folder
        finally:
            remove_tree(folder)
