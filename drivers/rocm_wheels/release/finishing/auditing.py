"""Audits a wheel that has just been finished, and fails its build if the audit does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.wheel.audit.coverage import has_own_kernels
from rocm_wheels.wheel.audit.findings import Expected
from rocm_wheels.wheel.audit.provenance import SOURCE_LINE
from rocm_wheels.wheel.audit.report import Report, audit_wheel
from rocm_wheels.wheel.audit.text import as_text


@dataclass(frozen=True)
class AuditRequest:
    label: str
    # The wheel's real name.
    name: str
    expected: Expected
    needs_gpu_code: bool
    # Lines for the report: the sources, with local folders that the wheel must not record, and what was bundled.
    notes: Sequence[str]
    bundled: Sequence[str]


def audit_finished(request: AuditRequest, wheel: Path) -> str:
    """Returns the report."""
    try:
        report = audit_wheel(wheel, request.name, request.expected)
        if request.needs_gpu_code and not has_own_kernels(report.libraries):
            raise UserError(_without_gpu_code(report))
        if report.faults:
            raise UserError("\n  ".join([f"{request.name} failed its audit.", *report.faults]))
    except UserError as error:
        raise UserError(f"{request.label}: {error}") from error
    recorded = [line for line in report.provenance if not (request.notes and line.startswith(SOURCE_LINE))]
    return as_text(replace(report, provenance=[*request.notes, *request.bundled, *recorded]))


def _without_gpu_code(report: Report) -> str:
    if report.fit.uses_hiprtc:
        return (
            f"{report.name} holds no GPU code, but it uses hiprtc. If it compiles all its kernels at run time, set "
            "gpu_libraries = []. Otherwise, set the project's switch for its kernels, in `env` or `config_settings`."
        )
    return (
        f"{report.name} holds no GPU code. Most projects build for the CPU alone until a switch is set, so look for "
        'one in the project\'s instructions. It may be a CMake option, as in env = {"CMAKE_ARGS": "-DUSE_HIP=ON"}, or '
        'a variable, as in env = {"FORCE_CUDA": "1"}. If the wheel is meant to have none, set gpu_libraries = [].'
    )
