"""Makes the virtual environment of a step."""

import importlib.util
import json
import subprocess
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import installer
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile
from packaging import tags
from packaging.utils import parse_wheel_filename

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.requests import real_name
from rocm_wheels.sandbox.windows import limits

_CREATE = """
import json, sys, sysconfig, venv
venv.create(sys.argv[1])
paths = sysconfig.get_paths("venv", dict.fromkeys(["base", "platbase"], sys.argv[1]))
print(json.dumps([paths["purelib"], paths["scripts"], sysconfig.get_config_var("EXE"), sys.version_info[:2]]))
"""
# Every build gets these packages, as on Linux. They are pure Python, so the drivers' own copies are used.
_FRONT_END = ("setuptools", "build")


@dataclass(frozen=True)
class Venv:
    folder: Path
    site: Path
    python: Path
    version: Sequence[int]

    @classmethod
    def create(cls, python: str, folder: Path, environment: Mapping[str, str]) -> "Venv":
        command = [python, "-I", "-c", _CREATE, str(folder)]
        result = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if result.returncode:
            reason = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise UserError(f"{python} cannot make a virtual environment: {reason}")
        site, scripts, suffix, version = json.loads(result.stdout)
        return cls(folder, Path(site), Path(scripts, f"python{suffix}"), version)

    def install(self, wheel: Path) -> None:
        name = real_name(wheel)
        project, _, _, offered = parse_wheel_filename(name)
        if not offered & self._tags():
            raise UserError(
                f"{name} is not for Python {'.'.join(map(str, self.version))} on Windows. "
                "Give another wheel, or change --//config:python."
            )
        scheme = {"purelib": self.site, "platlib": self.site, "scripts": self.python.parent, "data": self.folder}
        places = {part: str(path) for part, path in (scheme | {"headers": self.folder / "Include" / project}).items()}
        destination = SchemeDictionaryDestination(places, str(self.python), "win-amd64")
        try:
            with zipfile.ZipFile(wheel) as archive:
                # A built wheel's file has another name, and `installer` reads the name from this attribute.
                archive.filename = name
                installer.install(WheelFile(archive), destination, {})
        except (AssertionError, FileExistsError, KeyError, ValueError, zipfile.BadZipFile) as error:
            raise UserError(f"cannot install {name}: {error}. Build or fetch it anew.") from error

    def _tags(self) -> set[tags.Tag]:
        abi = "cp" + "".join(map(str, self.version))
        native = tags.cpython_tags(self.version, [abi], ["win_amd64"])
        return {*native, *tags.compatible_tags(self.version, abi, ["win_amd64"])}

    def add_folders(self, name: str, folders: Sequence[Path]) -> None:
        """Makes their packages visible, behind the wheels."""
        # Write each path as an import line with escapes, which works whatever encoding Python reads the file in.
        lines = (f"import sys; sys.path.append({str(folder)!a})\n" for folder in folders)
        (self.site / f"{name}.pth").write_text("".join(lines), encoding="ascii")

    def prepare_for_building(self) -> None:
        specs = map(importlib.util.find_spec, _FRONT_END)
        folders = (Path(spec.origin).parents[1] for spec in specs if spec and spec.origin)
        self.add_folders("front-end", list(dict.fromkeys(folders)))
        (self.site / f"{limits.MODULE}.py").write_bytes(Path(limits.__file__).read_bytes())
        (self.site / "limits.pth").write_text(f"import {limits.MODULE}\n", encoding="ascii")
