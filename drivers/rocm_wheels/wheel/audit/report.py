"""Audits wheels. Drivers need only this module, findings.py and text.py."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rocm_wheels.base.errors import printable
from rocm_wheels.wheel.audit.binaries import Linkage
from rocm_wheels.wheel.audit.code_objects import SPIRV
from rocm_wheels.wheel.audit.coverage import check_build_list, check_coverage, own_targets
from rocm_wheels.wheel.audit.findings import Expected, Finding, UnreadableError, listed
from rocm_wheels.wheel.audit.fit import Fit, answer
from rocm_wheels.wheel.audit.installers import check_installing
from rocm_wheels.wheel.audit.loading import check_loading
from rocm_wheels.wheel.audit.packaging_checks import check_members, check_metadata, check_pins
from rocm_wheels.wheel.audit.platforms import check_tags, oldest_glibc
from rocm_wheels.wheel.audit.pythons import fit_pythons, pythons_text
from rocm_wheels.wheel.audit.refusals import check_refusals
from rocm_wheels.wheel.audit.rocm_versions import RocmNeed, check_rocm, rocm_need
from rocm_wheels.wheel.audit.splits import companions, joined
from rocm_wheels.wheel.audit.tags import go_together
from rocm_wheels.wheel.audit.targets import in_order, modes_of, modes_of_all, processor_of
from rocm_wheels.wheel.audit.wheel import Library, ScannedWheel, read_outline, read_wheel
from rocm_wheels.wheel.audit.zips import Progress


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
    fit: Fit = field(default_factory=Fit)

    @property
    def faults(self) -> list[str]:
        """The faults' messages, safe for a terminal."""
        return [printable(finding.message) for finding in self.findings if finding.is_fault]

    @property
    def verdict(self) -> str:
        return "unreadable" if self.error else "faulty" if self.faults else "sound"

    @property
    def targets(self) -> list[str]:
        """The table's columns: the targets that the wheel has, and the requested ones that it lacks."""
        found = {target for library in self.libraries for target in library.tally.targets}
        modes = modes_of_all(found)
        return in_order(found | {target for target in self.requested if not modes_of(target) <= modes})

    @property
    def further_targets(self) -> list[str]:
        """The wheel's targets that run on none of the requested GPUs."""
        modes = modes_of_all(self.requested)
        return [target for target in self.targets if modes and target != SPIRV and not modes_of(target) & modes]


def audit_wheel(wheel: Path, name: str, expected: Expected, siblings: Mapping[str, Path] | None = None) -> Report:
    """Audits one wheel, whose real name is `name`. Raises UnreadableError.

    `siblings` are the wheels that are installed with it, by their real names. They are not audited.
    """
    others = [read_outline(path, sibling) for sibling, path in (siblings or {}).items()]
    read = read_wheel(wheel, name)
    return _judge(read, expected, expected, others, {it: rocm_need(it) for it in [read, *others]})


def audit_set(
    paths: Sequence[Path], gfx: Sequence[str] = (), allowed: Collection[str] = (), progress: Progress | None = None
) -> list[Report]:
    """Audits wheels that are to be installed together. Findings with an allowed code become notes."""
    wheels: dict[Path, ScannedWheel] = {}
    reports: dict[Path, Report] = {}
    for path in paths:
        try:
            wheels[path] = read_wheel(path, path.name, progress)
        except UnreadableError as error:
            reports[path] = Report(path.name, error=str(error))
    needs = {wheel: rocm_need(wheel) for wheel in wheels.values()}
    for path, wheel in wheels.items():
        beside = [other for other in wheels.values() if other is not wheel]
        report = _judge(wheel, _expected_of(wheel, gfx), wheel.provenance.expected, beside, needs)
        findings = [dataclasses.replace(it, is_fault=it.is_fault and it.code not in allowed) for it in report.findings]
        reports[path] = dataclasses.replace(report, findings=sorted(findings, key=lambda it: not it.is_fault))
    return [reports[path] for path in paths]


def _expected_of(wheel: ScannedWheel, gfx: Sequence[str]) -> Expected:
    """A wheel that was built here records what its build expected."""
    recorded = wheel.provenance.expected
    if not gfx:
        return recorded
    processors = set(map(processor_of, gfx))
    images = [processor for processor in recorded.image_processors if processor in processors]
    # A wheel that declared no GPU code is checked like any other, so it fails if audited alone with --gfx.
    return dataclasses.replace(recorded, gfx=gfx, gpu_libraries=recorded.gpu_libraries or None, image_processors=images)


def _judge(
    wheel: ScannedWheel,
    expected: Expected,
    built: Expected,
    beside: Sequence[ScannedWheel],
    needs: Mapping[ScannedWheel, RocmNeed],
) -> Report:
    """`built` is what the wheel's own build expected, and `expected` what is asked of it now."""
    others = [other for other in beside if go_together(wheel.info.tags, other.info.tags)]
    parts = companions(wheel, others)
    libraries = [joined(library, parts) for library in wheel.libraries]
    python = fit_pythons(wheel)
    of_members = list(check_members(wheel.info, expected))
    of_gpus = list(check_coverage(wheel, libraries, expected, parts, others))
    of_the_rest = [
        *check_build_list(libraries, built),
        *check_rocm(wheel.info.project, needs[wheel], [(other.info.project, needs[other]) for other in others]),
        *check_loading(wheel, expected, others),
        *check_refusals(wheel),
        *check_tags(wheel),
        *python.findings,
        *check_metadata(wheel.info),
        *check_installing(wheel.info),
        *wheel.findings,
        *check_pins(wheel.info, [other.info for other in beside]),
        *wheel.provenance.findings,
    ]
    findings = sorted([*of_members, *of_gpus, *of_the_rest], key=lambda finding: not finding.is_fault)

    gfx = expected.gfx or own_targets(libraries)
    if gfx and not expected.gfx:
        # Check again as if its own targets were requested, so that each GPU gets the same answer either way.
        of_gpus = list(check_coverage(wheel, libraries, dataclasses.replace(expected, gfx=gfx), parts, others))
    uses_hiprtc = wheel.uses_hiprtc
    fit = Fit(
        [answer(target, libraries, [*of_members, *of_gpus, *of_the_rest], uses_hiprtc) for target in gfx],
        needs[wheel].versions,
        wheel.links_rocm or bool(libraries),
        oldest_glibc(wheel),
        pythons_text(python.pythons)
        if python.pythons is not None
        else listed(sorted({it.interpreter for it in wheel.info.tags})),
        sorted({version for library in libraries for version in library.tally.code_object_versions}),
        uses_hiprtc,
    )
    name = wheel.info.file_name
    return Report(name, wheel.size, expected.gfx, libraries, wheel.linkages, wheel.provenance.lines, findings, fit=fit)
