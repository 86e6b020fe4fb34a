"""Installs wheels with what they require, and imports their modules with only Windows's own folder on PATH."""

from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.building.windows.step import open_step
from rocm_wheels.recipes.plan import Plan
from rocm_wheels.release.finishing.requests import ImportRequest
from rocm_wheels.release.importing.needs import Wheel, declared_needs
from rocm_wheels.release.importing.passing import record_pass
from rocm_wheels.sandbox.windows.sdk_folder import unpacked_sdk
from rocm_wheels.sandbox.windows.venv import Venv
from rocm_wheels.wheel.metadata import wheels_in

_IMPORT = "import sys\nfor name in sys.argv[2:]: __import__(name)"
_WITH_ROCM = "import os, sys; os.add_dll_directory(sys.argv[1])\n"


def check_and_report(request: ImportRequest, host: Host, report: Path) -> None:
    record_pass(request, report, check_imports(request, host, report))


def check_imports(request: ImportRequest, host: Host, output: Path) -> str:
    """Returns a report of what passed."""
    tested = [Wheel.read(path) for path in wheels_in(request.wheels)]
    modules = [it for wheel in tested for it in wheel.default_modules()] if request.modules is None else request.modules
    if not modules and request.modules is None:
        raise UserError(f"{request.label} holds no Python module to import. Name them in `imports`, or give [].")
    needs = declared_needs(tested, wheels_in(request.offered), request.python)
    with open_step(request.rootfs, host, label=request.label, purpose="import", output=output) as step:
        step.workspace.report("importing its modules")
        environment = step.machine.bare_environment() | dict(request.rootfs.sdk.environment)
        python = step.machine.python(request.rootfs.sdk.python)
        venv = Venv.create(python, step.places.venv, environment | step.own_environment())
        for wheel in needs.wheels:
            venv.install(wheel.path)
        sdk = unpacked_sdk(request.rootfs, step.root, request.label)
        # A wheel that requires AMD's package must find ROCm by itself, so it gets no DLL directory.
        promised = "rocm" in needs.unmet
        venv.add_folders("rocm-sdk", [sdk.parent] if promised else [])
        script = _IMPORT if promised else _WITH_ROCM + _IMPORT
        step.carry_out(Plan([[str(venv.python), "-I", "-B", "-c", script, str(sdk / "bin"), *modules]]), environment)
    lines = [f"installed: {wheel.name}" for wheel in needs.wheels] + list(needs.mismatches)
    return "".join(f"{line}\n" for line in [*lines, *(f"imported: {module}" for module in modules)])
