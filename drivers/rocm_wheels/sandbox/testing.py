"""Runs pytest against installed wheels, as a test of Bazel's."""

import os
import posixpath
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from rocm_wheels.base.host import Host
from rocm_wheels.base.requests import PythonRequest
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.interpreter import GPU_DEVICES, install_wheels, passed_through, with_gpus
from rocm_wheels.sandbox.venv import wheels_by_project
from rocm_wheels.wheel.metadata import wheels_in

_SCRATCH = "/test"
# Files of other Bazel modules lie beside this folder, as they do among the runfiles.
_WORKSPACE = "files/workspace"
_REPORT = "report.xml"
_OUTPUTS_VARIABLE = "TEST_UNDECLARED_OUTPUTS_DIR"


@dataclass(frozen=True)
class PytestRequest:
    python: PythonRequest
    # Wheels that are installed only if no earlier one is of the same project.
    spare_wheels: Sequence[Path]
    # All files that the tests see, and those of them that pytest collects, relative to the runfiles' workspace.
    files: Sequence[Path]
    collected: Sequence[str]
    env: Mapping[str, str]


def run_pytest(request: PytestRequest, host: Host, arguments: Sequence[str]) -> NoReturn:
    sandbox = install_wheels(request.python, host, _wheels(request))
    with tempfile.TemporaryDirectory(dir=os.environ.get("TEST_TMPDIR"), ignore_cleanup_errors=True) as folder:
        scratch = Path(folder)
        _copy_files(request.files, scratch / _WORKSPACE)
        (scratch / "home").mkdir()
        writable = {_SCRATCH: scratch, layout.BASE_ENVIRONMENT["HOME"]: scratch / "home"}
        environment = {**request.env, **passed_through(os.environ, "PYTEST_")}
        if outputs := os.environ.get(_OUTPUTS_VARIABLE):
            Path(outputs).mkdir(parents=True, exist_ok=True)
            writable["/outputs"], environment[_OUTPUTS_VARIABLE] = Path(outputs), "/outputs"
        sandbox = with_gpus(sandbox.plus(writable=writable, environment=environment), GPU_DEVICES)
        print(f"GPU devices: {', '.join(map(str, sandbox.devices)) or 'none on this machine'}", flush=True)
        command = sandbox.command(_pytest_argv(request, arguments), posixpath.join(_SCRATCH, _WORKSPACE))
        # Only pytest should get Ctrl-C, so that it can report what has run.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        status = subprocess.call(command)
        if (report := os.environ.get("XML_OUTPUT_FILE")) and (scratch / _REPORT).is_file():
            shutil.copyfile(scratch / _REPORT, report)
    sys.exit(status)


def _wheels(request: PytestRequest) -> list[Path]:
    chosen = wheels_by_project(wheels_in(request.python.wheels))
    for spare in wheels_in(request.spare_wheels):
        chosen = wheels_by_project([spare]) | chosen
    return sorted(chosen.values(), key=lambda wheel: wheel.name)


def _copy_files(files: Sequence[Path], folder: Path) -> None:
    """Runfiles are links to places that the sandbox cannot see. With copies, a test cannot change the user's files."""
    folder.mkdir(parents=True)
    for file in files:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        if file.is_dir():
            shutil.copytree(file, folder / file, dirs_exist_ok=True)
        elif not (folder / file).exists():
            shutil.copy(file, folder / file)


def _pytest_argv(request: PytestRequest, arguments: Sequence[str]) -> list[str]:
    # Neither pytest's own script nor this import mode puts a source folder before the installed wheel on sys.path.
    argv = ["env", "--default-signal=INT", f"{layout.VENV}/bin/pytest", "--import-mode=append"]
    argv += [f"--junit-xml={_SCRATCH}/{_REPORT}", f"--override-ini=junit_suite_name={request.python.label}"]
    if expression := os.environ.get("TESTBRIDGE_TEST_ONLY"):
        argv += ["-k", expression]
    if os.environ.get("TESTBRIDGE_TEST_RUNNER_FAIL_FAST") == "1":
        argv.append("--exitfirst")
    return [*argv, *request.collected, *arguments]
