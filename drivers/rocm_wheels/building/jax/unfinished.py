"""Remembers what a lock command has downloaded until it succeeds, so that the next try need not download it again."""

import hashlib
import json
import threading
from pathlib import Path

from rocm_wheels.base.cache_folder import use
from rocm_wheels.base.files import write_atomically
from rocm_wheels.base.host import Host
from rocm_wheels.stacks.locking.downloads import downloads_folder


class UnfinishedLock:
    """Downloads are kept under their hashes, which Bazel's requests do not give. This holds the hash for each name."""

    def __init__(self, host: Host, workspace: Path) -> None:
        name = hashlib.sha256(b"jax.lock " + bytes(workspace.absolute())).hexdigest()
        self._file = host.cache / "answers" / name
        self._downloads = downloads_folder(host)
        self._one_writer = threading.Lock()
        use(self._file)
        try:
            self._hashes: dict[str, str] = json.loads(self._file.read_bytes())
        except (FileNotFoundError, ValueError):
            self._hashes = {}

    def sha256(self, name: str) -> str:
        """Returns nothing if the file is no longer kept, since the server may have another one by now."""
        sha256 = self._hashes.get(name, "")
        return sha256 if (self._downloads / sha256).is_file() else ""

    def add(self, name: str, sha256: str) -> None:
        with self._one_writer:
            self._hashes[name] = sha256
            write_atomically(self._file, json.dumps(self._hashes))

    def forget_rejected(self, log: str) -> None:
        """Drops the downloads in which Bazel found a wrong hash, or every later try would get the same copies."""
        rejections = "\n".join(line for line in log.splitlines() if "Checksum was" in line)
        with self._one_writer:
            self._hashes = {name: sha256 for name, sha256 in self._hashes.items() if name not in rejections}
            write_atomically(self._file, json.dumps(self._hashes))

    def finish(self) -> None:
        self._file.unlink(missing_ok=True)
