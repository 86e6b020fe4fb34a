"""Turns a built wheel into the one that people install, and audits exactly those bytes."""

import os
import shutil
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

from rocm_wheels.audit.findings import PROVENANCE_FILE
from rocm_wheels.audit.provenance import SOURCE_LINE
from rocm_wheels.audit.report import audit_wheel
from rocm_wheels.audit.text import as_text
from rocm_wheels.errors import UserError, printable
from rocm_wheels.finishing.build_root import BuildRoot
from rocm_wheels.finishing.draft import Draft, Member, refusing_damage
from rocm_wheels.finishing.provenance import Provenance, record_provenance
from rocm_wheels.finishing.repair import hashed_suppliers, repair
from rocm_wheels.finishing.requests import FinishRequest
from rocm_wheels.finishing.sbom import SBOM_FILE, sbom_content
from rocm_wheels.finishing.scratch import scratch_folder
from rocm_wheels.finishing.stamp import settle_versions
from rocm_wheels.finishing.summary import Summary, read_summary, summarise
from rocm_wheels.host import Host
from rocm_wheels.requests import real_name


@dataclass(frozen=True)
class Finished:
    summary: Summary
    report: str


def finish_wheel(request: FinishRequest, host: Host, folder: Path) -> Finished:
    """Leaves the wheel in `folder`, unless it fails its audit."""
    built_name = real_name(request.wheel)
    with scratch_folder(host, folder) as scratch:
        try:
            with refusing_damage(built_name), zipfile.ZipFile(request.wheel) as built:
                unpacked = sum(member.file_size for member in built.infolist())
                host.require_disk(unpacked + request.wheel.stat().st_size, f"finishing {built_name}")
                draft = Draft(built, built_name, scratch)
                provenance = _edit(draft, request, host, scratch)
                jobs = host.jobs or len(os.sched_getaffinity(0))
                wheel = draft.write(scratch, jobs=jobs, compress=request.compress)
            report = audit_wheel(wheel, wheel.name, provenance.expected)
            if report.faults:
                raise UserError("\n  ".join([f"{wheel.name} failed its audit.", *report.faults]))
        except UserError as error:
            raise UserError(f"{request.label}: {error}") from error
        folder.mkdir(exist_ok=True)
        wheel = Path(shutil.move(wheel, folder / wheel.name))
    if request.notes:
        # They name the same sources, with the folders that the wheel must not record.
        report = replace(report, provenance=[line for line in report.provenance if not line.startswith(SOURCE_LINE)])
    name, *findings = as_text(report).splitlines()
    notes = (f"  {printable(note)}" for note in [*request.notes, *_bundled(provenance)])
    return Finished(summarise(wheel, built_name), "".join(f"{line}\n" for line in [name, *notes, *findings]))


def _edit(draft: Draft, request: FinishRequest, host: Host, scratch: Path) -> Provenance:
    root = BuildRoot(request.root, host, request.label)
    dependencies = [read_summary(path) for path in request.dependencies]
    libraries = repair(draft, root, dependencies, request.external_libraries, scratch)
    draft.metadata.require(request.requires)
    siblings = [read_summary(path) for path in request.siblings]
    settle_versions(draft, request.stamp, siblings, hashed_suppliers(libraries, dependencies), request.python)
    provenance = record_provenance(request, draft.project, root, libraries)
    draft.members[f"{draft.dist_info}/{PROVENANCE_FILE}"] = Member(provenance.content())
    draft.members[f"{draft.dist_info}/{SBOM_FILE}"] = Member(sbom_content(draft.name, provenance))
    return provenance


def _bundled(provenance: Provenance) -> list[str]:
    return [
        f"bundled: {library.soname} from " + (f"{it.name} {it.version}" if (it := library.package) else library.path)
        for library in provenance.libraries.bundled
    ]
