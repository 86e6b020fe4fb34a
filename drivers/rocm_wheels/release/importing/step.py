"""The import check: installs wheels with what they require, and imports their modules in a clean environment."""

import importlib
import shutil
from collections.abc import Sequence
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.base.requests import real_name
from rocm_wheels.release.finishing.requests import ImportRequest
from rocm_wheels.release.importing.needs import Installable, declared_needs
from rocm_wheels.wheel.metadata import wheels_in


def check_and_report(request: ImportRequest, host: Host, report: Path) -> None:
    report.write_text(check_imports(request, host, report), encoding="utf-8")
    if request.passed:
        request.passed.mkdir(exist_ok=True)
        for wheel in wheels_in(request.wheels):
            shutil.copyfile(wheel, request.passed / real_name(wheel))


def check_imports(request: ImportRequest, host: Host, output: Path) -> str:
    """Returns a report of what passed."""
    tested = [Installable.read(path) for path in wheels_in(request.wheels)]
    modules = _modules(request, tested)
    needs = declared_needs(tested, wheels_in(request.offered), request.python)
    # The step's inputs hold only its own system's module.
    system = importlib.import_module(f"rocm_wheels.release.importing.{request.rootfs.sdk.system}")
    passed: list[str] = system.try_imports(request, host, output, tested, needs, modules)
    lines = [*(f"installed: {wheel.name}" for wheel in needs.wheels), *needs.mismatches, *passed]
    return "".join(f"{line}\n" for line in lines)


def _modules(request: ImportRequest, tested: Sequence[Installable]) -> Sequence[str]:
    if request.modules is not None:
        return request.modules
    if modules := [module for wheel in tested for module in wheel.default_modules()]:
        return modules
    raise UserError(
        f"{request.label}: {', '.join(wheel.name for wheel in tested)} holds no Python module to import. Did the "
        "build leave its package out? If not, name the modules in `imports`, or give imports = []."
    )
