"""Pins the wheels that a tree's build requires, where the list that all builds share does not meet its requirements.

pip resolves them, since it reads the user's settings and logins, and the drivers' Python has it already.
"""

import importlib.util
import json
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.base.processes import Finished, run
from rocm_wheels.base.requirements import applies
from rocm_wheels.base.web import shown
from rocm_wheels.stacks.build_requirements import stated_requirements
from rocm_wheels.stacks.locking.git import Commit
from rocm_wheels.stacks.locking.index import last_part
from rocm_wheels.stacks.locking.pip_indexes import isolated_python
from rocm_wheels.stacks.locking.systems import System
from rocm_wheels.stacks.source_needs import pyproject_of

_START_PIP = "import runpy, sys; sys.path.insert(0, sys.argv.pop(1)); runpy.run_module('pip', run_name='__main__')"


@dataclass(frozen=True)
class SharedList:
    """The text of third_party/python/build.txt, and the Pythons that wheels can be built for."""

    text: str
    pythons: Sequence[str]

    def pins(self, python: str, system: System) -> dict[str, str]:
        pins = map(Requirement, re.findall(r"^(\w[^\\\n]*)", self.text, re.M))
        return {
            canonicalize_name(pin.name): str(pin.specifier).removeprefix("==")
            for pin in pins
            if applies(pin, python, system.name)
        }


@dataclass(frozen=True)
class _Wheel:
    project: str
    version: str
    file: str
    sha256: str
    pythons: SpecifierSet

    def serves(self, python: str) -> bool:
        return self.file.endswith("py3-none-any.whl") and self.pythons.contains(python.removesuffix("t"))


def lock_build_wheels(name: str, tree: Commit, shared: SharedList, system: System) -> list[dict[str, object]]:
    stated = stated_requirements(pyproject_of(name, tree.text), name)
    pythons: dict[_Wheel, list[str]] = {}
    answers: dict[tuple[Requirement, ...], list[_Wheel]] = {}
    for python in shared.pythons:
        pins = shared.pins(python, system)
        wanted = [it for it in stated if applies(it, python, system.name)]
        if not (unmet := tuple(it for it in wanted if not _is_met(it, pins))):
            continue
        if unmet not in answers or not all(wheel.serves(python) for wheel in answers[unmet]):
            answers[unmet] = _resolve(name, unmet, pins, python, system)
        for wheel in answers[unmet]:
            if pins.get(wheel.project) != wheel.version:
                pythons.setdefault(wheel, []).append(python)
    if pythons:
        print(f"{name} is built with its own {', '.join(sorted({f'{it.project} {it.version}' for it in pythons}))}.")
    return [
        {"file": wheel.file, "kind": "python", "path": wheel.file, "sha256": wheel.sha256, "pythons": users}
        for wheel, users in sorted(pythons.items(), key=lambda item: item[0].file)
    ]


def _is_met(requirement: Requirement, pins: Mapping[str, str]) -> bool:
    version = pins.get(canonicalize_name(requirement.name))
    return version is not None and requirement.specifier.contains(version, prereleases=True)


def _resolve(
    name: str, unmet: Sequence[Requirement], pins: Mapping[str, str], python: str, system: System
) -> list[_Wheel]:
    way_out = f"Check `pip config list`, pin another revision with --source {name}=REF, or pass --skip-source {name}."
    if direct := [it for it in unmet if it.url]:
        raise UserError(f"{name} requires {shown(str(direct[0]))}, and only an index's wheels are locked. {way_out}")
    # Markers are left out, since pip would judge them by the Python that it runs on.
    wanted = [str(it).partition(";")[0].strip() for it in unmet]
    replaced = {canonicalize_name(it.name) for it in unmet}
    kept = "".join(f"{project}=={version}\n" for project, version in pins.items() if project not in replaced)
    result = _ask_pip(wanted, kept, python, system)
    if result.status:
        # What they require may need other versions of the shared packages too.
        result = _ask_pip(wanted, "", python, system)
    if result.status:
        reason = printable(shown(result.last_error).removeprefix("ERROR: "))
        raise UserError(
            f"cannot lock {', '.join(wanted)} for Python {python}, which the build of {name} requires: {reason}\n"
            f"{way_out}"
        )
    return [_wheel(item) for item in json.loads(result.output)["install"]]


def _wheel(item: Mapping[str, Any]) -> _Wheel:
    metadata, download = item["metadata"], item["download_info"]
    file = last_part(download["url"])
    if not (sha256 := download["archive_info"].get("hashes", {}).get("sha256")):
        raise UserError(f"pip's index gives no SHA-256 for {printable(file)}. Use an index that does.")
    pythons = SpecifierSet(metadata.get("requires_python", ""))
    return _Wheel(canonicalize_name(metadata["name"]), metadata["version"], file, sha256, pythons)


def _ask_pip(wanted: Sequence[str], constraints: str, python: str, system: System) -> Finished:
    options = ["--dry-run", "--ignore-installed", "--quiet", "--report=-", "--only-binary=:all:", "--no-input"]
    options += ["--no-cache-dir", "--disable-pip-version-check", f"--python-version={python.removesuffix('t')}"]
    options += [f"--abi=cp{python.replace('.', '')}", *(f"--platform={tag}" for tag in system.wheel_tags)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "constraints").write_text(constraints, encoding="utf-8")
        options += ["--constraint=constraints", "--target=unused"]
        command = [*isolated_python(), "-c", _START_PIP, str(_pip_folder()), "install", *options, *wanted]
        return run(command, cwd=Path(folder))


def _pip_folder() -> Path:
    """Under Bazel on Linux, pip is not on the drivers' path: //:lock links one of its files at the runfiles' top."""
    spec = importlib.util.find_spec("pip")
    file = Path(spec.origin) if spec and spec.origin else Path(__file__).parents[5] / "rocm_wheels_pip"
    return file.resolve().parents[1]
