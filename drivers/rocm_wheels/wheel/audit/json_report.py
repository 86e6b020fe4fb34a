"""Writes audits' reports for programs. docs/reference/audit.md describes the format."""

import dataclasses
import json
from collections.abc import Sequence

from rocm_wheels.wheel.audit.report import Report
from rocm_wheels.wheel.audit.targets import in_order

# Adding keys or finding codes does not change the version.
VERSION = 1


def overall_verdict(reports: Sequence[Report]) -> str:
    verdicts = {report.verdict for report in reports} or {"unreadable"}
    return next(verdict for verdict in ("unreadable", "faulty", "sound") if verdict in verdicts)


def as_json(reports: Sequence[Report]) -> str:
    wheels = [_wheel(report) for report in reports]
    return json.dumps({"version": VERSION, "verdict": overall_verdict(reports), "wheels": wheels}, indent=1) + "\n"


def _wheel(report: Report) -> dict[str, object]:
    return {
        "name": report.name,
        "verdict": report.verdict,
        "error": report.error or None,
        "bytes": report.size,
        "requested": list(report.requested),
        "gpus": [{"target": it.target, "runs": it.runs, "reason": it.reason or None} for it in report.fit.answers],
        "rocm": report.fit.rocm or None,
        "glibc": report.fit.glibc or None,
        "python": report.fit.python or None,
        "code_object_versions": list(report.fit.code_object_versions),
        "uses_hiprtc": report.fit.uses_hiprtc,
        "provenance": list(report.provenance),
        "libraries": [
            {
                "name": library.name,
                "kind": library.kind,
                "files": len(library.members),
                "targets": {
                    it: dataclasses.asdict(library.tally.targets[it]) for it in in_order(library.tally.targets)
                },
            }
            for library in report.libraries
        ],
        "binaries": [
            {"name": member, "format": linkage.format, "needed": linkage.needed, "search_paths": linkage.search_paths}
            for member, linkage in report.linkages.items()
        ],
        "findings": [
            {
                "code": it.code,
                "severity": "fault" if it.is_fault else "note",
                "member": it.member or None,
                "targets": it.targets,
                "message": it.message,
            }
            for it in report.findings
        ],
    }
