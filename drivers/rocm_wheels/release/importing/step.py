"""The import check: installs wheels with what they require, and imports their modules in a clean environment."""

import contextlib
import importlib
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.base.records import read_json
from rocm_wheels.base.requests import real_name
from rocm_wheels.release.finishing.auditing import AuditRequest, audit_finished
from rocm_wheels.release.finishing.requests import ImportRequest
from rocm_wheels.release.importing.needs import Installable, declared_needs
from rocm_wheels.wheel.metadata import wheels_in


def check_and_report(request: ImportRequest, host: Host, report: Path) -> None:
    with _auditing(request):
        report.write_text(check_imports(request, host, report), encoding="utf-8")
    if request.passed:
        request.passed.mkdir(exist_ok=True)
        for wheel in wheels_in(request.wheels):
            shutil.copyfile(wheel, request.passed / real_name(wheel))


@contextlib.contextmanager
def _auditing(request: ImportRequest) -> Iterator[None]:
    """Audits the wheel meanwhile. A fault that the audit finds is the likelier cause, so its error comes first."""
    if not request.audit or not request.audit_report:
        yield
        return
    with ThreadPoolExecutor(1) as beside:
        audited = beside.submit(audit_finished, read_json(AuditRequest, request.audit), request.wheels[0])
        try:
            yield
        finally:
            request.audit_report.write_text(audited.result(), encoding="utf-8")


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
