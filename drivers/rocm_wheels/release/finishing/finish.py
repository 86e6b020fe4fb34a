"""Turns a built wheel into the one that people install, and audits exactly those bytes."""

import contextlib
import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host, usable_cores
from rocm_wheels.base.records import read_json, to_json
from rocm_wheels.base.requests import name_file, real_name
from rocm_wheels.building.placeholders.restoring import replace_placeholders
from rocm_wheels.release.finishing.amd_rocm import version_range
from rocm_wheels.release.finishing.auditing import AuditRequest, audit_finished
from rocm_wheels.release.finishing.build_rootfs import BuildRootfs
from rocm_wheels.release.finishing.dependencies import FinishedSummary, read_dependency
from rocm_wheels.release.finishing.devices import require_device_packages
from rocm_wheels.release.finishing.provenance import Provenance, record_provenance
from rocm_wheels.release.finishing.repair import Repaired, hashed_suppliers, repair
from rocm_wheels.release.finishing.requests import FinishRequest, RepairRequest
from rocm_wheels.release.finishing.sbom import SBOM_FILE, sbom_content
from rocm_wheels.release.finishing.scratch import scratch_folder
from rocm_wheels.release.finishing.stamp import settle_versions
from rocm_wheels.release.finishing.summary import summarise
from rocm_wheels.wheel.audit.findings import PROVENANCE_FILE
from rocm_wheels.wheel.draft import Draft, Member
from rocm_wheels.wheel.reader import refusing_damage


@dataclass(frozen=True)
class Finished:
    summary: FinishedSummary
    # The audit's report. If the wheel awaits its import check, this is the AuditRequest for that step, as JSON.
    report: str


def finish_and_report(request: FinishRequest, host: Host, output: Path, report: Path, summary: Path) -> None:
    finished = finish_wheel(request, host, output)
    report.write_text(finished.report, encoding="utf-8")
    summary.write_text(to_json(finished.summary), encoding="utf-8")


def finish_wheel(request: FinishRequest, host: Host, output: Path) -> Finished:
    """Finishes and audits a wheel, and moves it into the folder `output`.

    If it still awaits its import check, `output` is instead the file that it is moved to, and the audit is left to that
    step, so that the two run side by side.
    """
    built_name = real_name(request.wheel)
    with scratch_folder(host, output) as scratch:
        with _blaming(request.label), refusing_damage(built_name), contextlib.ExitStack() as files:
            rootfs = BuildRootfs(request.rootfs, host, request.label)
            if request.repaired and request.originals:
                archive = files.enter_context(zipfile.ZipFile(request.repaired))
                draft = Draft(archive, real_name(request.repaired), None, is_ours=True)
                repaired = read_json(Repaired, _result_file(request.repaired))
                replace_placeholders(draft, files.enter_context(zipfile.ZipFile(request.originals)))
            else:
                built = files.enter_context(zipfile.ZipFile(request.wheel))
                draft, repaired = _repaired(request, built, rootfs, host, scratch)
            provenance = _edit(draft, request, rootfs, repaired)
            wheel = draft.write(scratch, jobs=host.jobs or usable_cores(), compress=request.compress)
        needs_gpu_code = request.gpu_libraries is None
        audit = AuditRequest(
            request.label, wheel.name, provenance.expected, needs_gpu_code, request.notes, _bundled(provenance)
        )
        report = to_json(audit) if request.awaits_import_check else audit_finished(audit, wheel)
        summary = FinishedSummary(**vars(summarise(wheel, built_name)), runtime_symbols=repaired.runtime_symbols)
        if request.awaits_import_check:
            name_file(output).write_text(wheel.name, encoding="utf-8")
            shutil.move(wheel, output)
        else:
            output.mkdir(exist_ok=True)
            shutil.move(wheel, output / wheel.name)
    return Finished(summary, report)


def repair_wheel(request: RepairRequest, host: Host, output: Path) -> None:
    """Does the slow repair as a step of its own, so that an edit to a Python file reruns only finish_wheel."""
    with (
        scratch_folder(host, output) as scratch,
        _blaming(request.label),
        refusing_damage(real_name(request.wheel)),
        zipfile.ZipFile(request.wheel) as built,
    ):
        draft, repaired = _repaired(request, built, BuildRootfs(request.rootfs, host, request.label), host, scratch)
        draft.write_as(output, jobs=host.jobs or usable_cores(), compress=request.compress)
    name_file(output).write_text(draft.name, encoding="utf-8")
    _result_file(output).write_text(to_json(repaired), encoding="utf-8")


def _result_file(repaired: Path) -> Path:
    return repaired.with_suffix(".json")


@contextlib.contextmanager
def _blaming(label: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{label}: {error}") from error


def _repaired(
    request: FinishRequest | RepairRequest, built: zipfile.ZipFile, rootfs: BuildRootfs, host: Host, scratch: Path
) -> tuple[Draft, Repaired]:
    name = real_name(request.wheel)
    unpacked = sum(member.file_size for member in built.infolist())
    host.require_disk(unpacked + request.wheel.stat().st_size, f"finishing {name}")
    jobs = host.jobs or usable_cores()
    draft = Draft(built, name, scratch, jobs=jobs)
    return draft, repair(draft, rootfs, request, scratch, jobs)


def _edit(draft: Draft, request: FinishRequest, rootfs: BuildRootfs, repaired: Repaired) -> Provenance:
    libraries = repaired.libraries
    dependencies = [read_dependency(path) for path in request.dependencies]
    draft.metadata.require(request.requires)
    require_device_packages(draft.metadata, rootfs.sdk, request.gfx)
    # Never add a requirement on `rocm`: only AMD's index has it, and PyPI's project of that name is a placeholder.
    required = {canonicalize_name(it.name) for it in draft.metadata.requirements_for(request.python)}
    if repaired.links_rocm and "rocm" not in required:
        draft.metadata.require_external("ROCm", version_range(rootfs.sdk.rocm_version))
    siblings = [read_dependency(path) for path in request.siblings]
    settle_versions(draft, request.stamp, siblings, hashed_suppliers(libraries, dependencies), request.python)
    provenance = record_provenance(request, draft.project, rootfs, libraries)
    draft.members[f"{draft.dist_info}/{PROVENANCE_FILE}"] = Member(provenance.content())
    draft.members[f"{draft.dist_info}/{SBOM_FILE}"] = Member(sbom_content(draft.name, provenance))
    return provenance


def _bundled(provenance: Provenance) -> list[str]:
    return [
        f"bundled: {library.soname} from " + (f"{it.name} {it.version}" if (it := library.package) else library.path)
        for library in provenance.libraries.bundled
    ]
