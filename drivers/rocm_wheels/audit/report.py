"""Audits wheels. Drivers and commands need only this module, findings.py and text.py."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.audit.coverage import find_faults
from rocm_wheels.audit.findings import Expected, Finding
from rocm_wheels.audit.images import missing_images
from rocm_wheels.audit.wheel import GpuCode, read_gpu_code
from rocm_wheels.errors import printable


@dataclass(frozen=True)
class Report:
    name: str
    code: GpuCode
    findings: list[Finding]

    @property
    def faults(self) -> list[str]:
        """The faults' messages, safe for a terminal."""
        return [printable(finding.message) for finding in self.findings if finding.is_fault]


def audit_wheel(wheel: Path, name: str, expected: Expected, siblings: Mapping[str, Path] | None = None) -> Report:
    """Audits one wheel, whose real name is `name`. Raises UnreadableError.

    `siblings` are the wheels that are installed with it, by their real names. They are not audited.
    """
    code = read_gpu_code(wheel, name)
    faults = find_faults(code, expected.gpu_libraries or (), expected.gfx, expected.partial_gpu_libraries)
    if lacking := missing_images(code, expected.image_processors):
        faults.append(f"It has no AOTriton images for {', '.join(lacking)}, so flash attention would fail there.")
    return Report(name, code, [Finding("coverage", fault) for fault in faults])
