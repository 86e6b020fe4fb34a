"""Finds the Bazel module that goes with this program."""

import json
import platform
import runpy
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rocm_wheels.base.cache_folder import use
from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import created_once, sha256_of
from rocm_wheels.base.host import Host
from rocm_wheels.cli.declaring.packing import ARCHIVE

_PACKAGE = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Rules:
    folder: Path

    def _settings(self) -> dict[str, Any]:
        """That file is also valid Python, so an option is judged exactly as its flag or attribute will be."""
        return runpy.run_path(str(self.folder / "rules_rocm/private/settings.bzl"))

    def pythons(self) -> list[str]:
        layers = json.loads((self.folder / "third_party/conda/lock.json").read_bytes())["layers"]
        return [name.removeprefix("python") for name in layers if name.startswith("python")]

    def read_python(self, text: str) -> str:
        version, error = self._settings()["parse_python"](text, self.pythons())
        if error:
            raise UserError(f"--python: {error}")
        return str(version)

    def check_variables(self, names: list[str]) -> None:
        if error := self._settings()["variables_error"](names, "--env"):
            raise UserError(error.replace("--//config:gfx", "--gfx"))

    def default_rocm(self) -> str:
        """Returns the version of the default stack's ROCm."""
        return str(json.loads((self.folder / "third_party/debian/lock.json").read_bytes())["versions"]["rocm"])

    def torch_requirements(self) -> str:
        """Returns the lock of what //wheels:torch brings with it."""
        return (self.folder / "third_party/python/runtime.txt").read_text(encoding="utf-8")


def find_rules(host: Host) -> Rules:
    """Returns the installed package's copy, unpacked in the cache folder, or else the clone that this runs from."""
    # Debian 12's Python cannot unpack an archive safely. The other commands run on it.
    if not hasattr(tarfile, "data_filter"):
        version = platform.python_version()
        raise UserError(f"this command needs Python 3.11.4 or later, and has {version}. Install it with a newer one.")
    if not (archive := _PACKAGE / ARCHIVE).exists():
        return Rules(_PACKAGE.parents[1])
    use(folder := host.cache / "rules" / sha256_of(archive)[:16])
    with created_once(folder) as partial:
        if partial:
            with tarfile.open(archive) as tar:
                tar.extractall(partial, filter="data")
    return Rules(folder)
