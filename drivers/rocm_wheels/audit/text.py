"""Writes an audit's report for a terminal."""

from rocm_wheels.audit.coverage import describe
from rocm_wheels.audit.report import Report


def as_text(report: Report) -> str:
    return "\n".join([report.name, describe(report.code), *report.faults]) + "\n"
