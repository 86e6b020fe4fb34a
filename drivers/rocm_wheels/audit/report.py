"""Audits wheels. Drivers need only this module, findings.py and text.py."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rocm_wheels.audit.binaries import Linkage
from rocm_wheels.audit.coverage import check_coverage
from rocm_wheels.audit.findings import Expected, Finding, UnreadableError
from rocm_wheels.audit.loading import check_loading
from rocm_wheels.audit.packaging_checks import check_members, check_metadata, check_pins
from rocm_wheels.audit.platforms import check_tags
from rocm_wheels.audit.splits import companions, joined
from rocm_wheels.audit.tags import go_together
from rocm_wheels.audit.targets import in_order, modes_of, modes_of_all, processor_of
from rocm_wheels.audit.wheel import Library, Wheel, read_outline, read_wheel
from rocm_wheels.audit.zips import Progress
from rocm_wheels.errors import printable


@dataclass(frozen=True)
class Report:
    name: str
    size: int = 0
    requested: Sequence[str] = ()
    libraries: Sequence[Library] = ()
    linkages: Mapping[str, Linkage] = field(default_factory=dict)
    # What the wheel records of its build.
    provenance: Sequence[str] = ()
    findings: Sequence[Finding] = ()
    # Why it could not be read, if so.
    error: str = ""

    @property
    def faults(self) -> list[str]:
        """The faults' messages, safe for a terminal."""
        return [printable(finding.message) for finding in self.findings if finding.is_fault]

    @property
    def verdict(self) -> str:
        return "unreadable" if self.error else "faulty" if self.faults else "sound"

    @property
    def targets(self) -> list[str]:
        """The table's columns: what it has, and what was asked for in vain."""
        found = {target for library in self.libraries for target in library.tally.targets}
        modes = modes_of_all(found)
        return in_order(found | {target for target in self.requested if not modes_of(target) <= modes})


def audit_wheel(wheel: Path, name: str, expected: Expected, siblings: Mapping[str, Path] | None = None) -> Report:
    """Audits one wheel, whose real name is `name`. Raises UnreadableError.

    `siblings` are the wheels that are installed with it, by their real names. They are not audited.
    """
    others = [read_outline(path, sibling) for sibling, path in (siblings or {}).items()]
    return _judge(read_wheel(wheel, name), expected, others)


def audit_set(
    paths: Sequence[Path], gfx: Sequence[str] = (), allowed: Collection[str] = (), progress: Progress | None = None
) -> list[Report]:
    """Audits wheels that are to be installed together. Findings with an allowed code become notes."""
    wheels: dict[Path, Wheel] = {}
    reports: dict[Path, Report] = {}
    for path in paths:
        try:
            wheels[path] = read_wheel(path, path.name, progress)
        except UnreadableError as error:
            reports[path] = Report(path.name, error=str(error))
    for path, wheel in wheels.items():
        report = _judge(wheel, _expected_of(wheel, gfx), [other for other in wheels.values() if other is not wheel])
        findings = [dataclasses.replace(it, is_fault=it.is_fault and it.code not in allowed) for it in report.findings]
        reports[path] = dataclasses.replace(report, findings=sorted(findings, key=lambda it: not it.is_fault))
    return [reports[path] for path in paths]


def _expected_of(wheel: Wheel, gfx: Sequence[str]) -> Expected:
    """A wheel that was built here records what its build expected."""
    recorded = wheel.provenance.expected
    if not gfx:
        return recorded
    processors = set(map(processor_of, gfx))
    images = [processor for processor in recorded.image_processors if processor in processors]
    # A build that declared no GPU code is judged like anyone's: asked about alone, it does not pass.
    return dataclasses.replace(recorded, gfx=gfx, gpu_libraries=recorded.gpu_libraries or None, image_processors=images)


def _judge(wheel: Wheel, expected: Expected, beside: Sequence[Wheel]) -> Report:
    others = [other for other in beside if go_together(wheel.info, other.info)]
    parts = companions(wheel, others)
    libraries = [joined(library, parts) for library in wheel.libraries]
    findings = [
        *check_members(wheel.info, expected),
        *check_coverage(wheel, libraries, expected, parts, others),
        *check_loading(wheel, expected, others),
        *check_tags(wheel),
        *check_metadata(wheel.info),
        *wheel.record_findings,
        *check_pins(wheel.info, [other.info for other in beside]),
        *wheel.provenance.findings,
    ]
    findings.sort(key=lambda finding: not finding.is_fault)
    name = wheel.info.file_name
    return Report(name, wheel.size, expected.gfx, libraries, wheel.linkages, wheel.provenance.lines, findings)
