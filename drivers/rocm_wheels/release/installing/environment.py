"""Finds the environment that the user means, and asks its Python about it."""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import packaging

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.base.processes import run

_PROBE_SECONDS = 120


@dataclass(frozen=True)
class Environment:
    """Its paths have their links resolved. They are strings, since Path is too slow for a wheel's many files."""

    prefix: str
    # Such as 3.13.
    version: str
    # Where each kind of file goes.
    schemes: Mapping[str, str]
    search_path: Sequence[str]
    tags: Sequence[str]
    markers: Mapping[str, str]

    @property
    def python(self) -> str:
        return f"{self.prefix}/bin/python"

    @property
    def sites(self) -> list[str]:
        return sorted({self.schemes["purelib"], self.schemes["platlib"]})

    def holds(self, folder: str) -> bool:
        """Tells whether we may change a folder: it is in the environment, and not behind a link to a checkout."""
        roots = (self.prefix, *self.schemes.values())
        path = Path(folder)
        # A virtual environment has one link of its own: lib64, to lib.
        links = (it.resolve() for it in (path, *path.parents) if it.is_symlink())
        if not all(str(target.parent) == self.prefix and target.name == "lib" for target in links):
            return False
        return any(map(path.is_relative_to, roots))


def find_prefix(given: str | None, variables: Mapping[str, str]) -> Path:
    """Returns the folder of the named environment, or of the active one."""
    origin, text = _choose(given, variables)
    # The shell does not expand the ~ of --venv=~/env, and `bazel run` does not start in the user's folder.
    path = Path(variables.get("BUILD_WORKING_DIRECTORY", ""), os.path.expanduser(text))
    # People also name the environment's bin, or the python or activate in it.
    candidates = [path, *(folder.parent for folder in (path, path.parent) if folder.name == "bin" and path.exists())]
    for folder in candidates if text else []:
        if (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir():
            return folder.resolve()
    fault = "has no pyvenv.cfg or conda-meta" if text and path.exists() else "does not exist"
    raise UserError(
        f"{origin} is {text!r}, which {fault}. Give --venv the folder of a virtual or conda environment; "
        "`python3 -m venv DIR` makes one."
    )


def _choose(given: str | None, variables: Mapping[str, str]) -> tuple[str, str]:
    if given is not None:
        return "--venv", given
    if variables.get("VIRTUAL_ENV"):
        return "VIRTUAL_ENV", variables["VIRTUAL_ENV"]
    # conda activates `base` in every shell, so that one says nothing of what the user wants.
    if variables.get("CONDA_PREFIX") and variables.get("CONDA_DEFAULT_ENV") != "base":
        return "CONDA_PREFIX", variables["CONDA_PREFIX"]
    raise UserError("no environment is active. Name one after Bazel's own flags: `-- --venv DIR`.")


def describe(prefix: Path) -> Environment:
    python = prefix / "bin/python"
    probe = Path(__file__).with_name("probe.py").read_text(encoding="utf-8")
    command = [str(python), "-B", "-c", probe, str(Path(packaging.__file__).absolute().parents[1])]
    way_out = "Repair the environment, or make it anew."
    try:
        result = run(command, cwd=Path("/"), timeout=_PROBE_SECONDS)
    except OSError as error:
        raise UserError(f"cannot run {python}: {error.strerror}. {way_out}") from error
    except subprocess.TimeoutExpired as error:
        raise UserError(f"{python} did not answer in {_PROBE_SECONDS} s. {way_out}") from error
    answers = [line for line in result.output.split("\n") if line.startswith("{") and '"schemes"' in line]
    if not answers:
        raise UserError(f"{python} does not work: {printable(result.last_error) or 'it printed nothing'}. {way_out}")
    environment = Environment(**json.loads(answers[0]))
    if not os.path.samefile(environment.prefix, prefix):
        raise UserError(f"{python} takes its packages from {environment.prefix}. Unset PYTHONHOME, if it is set.")
    return environment
