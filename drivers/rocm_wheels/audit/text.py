"""Writes an audit's report for a terminal."""

from collections.abc import Iterator, Sequence

from rocm_wheels.audit.findings import counted
from rocm_wheels.audit.report import Report
from rocm_wheels.audit.wheel import Library
from rocm_wheels.errors import printable

_GAP = "  "
_MAX_COLUMN_WIDTH = 200
_UNITS = (("GB", 10**9), ("MB", 10**6), ("kB", 10**3))


def size_text(size: int) -> str:
    return next((f"{size / unit:.1f} {name}" for name, unit in _UNITS if size >= unit), f"{size} B")


def verdict_text(report: Report) -> str:
    faults = len(report.faults)
    notes = len(report.findings) - faults
    return ", ".join([counted(faults, "fault") if faults else report.verdict, *[counted(notes, "note")] * bool(notes)])


def as_text(report: Report, width: int = 120) -> str:
    """The first line is the wheel's name, and the last its verdict."""
    lines = [report.name, *(_GAP + line for line in report.provenance)]
    if report.libraries:
        lines += _table(report, width)
    lines += [f"{_GAP}{'FAULT' if it.is_fault else 'note '} {it.code}: {it.message}" for it in report.findings]
    lines.append(_GAP + verdict_text(report))
    return "".join(printable(line) + "\n" for line in lines)


def _cell(library: Library, target: str) -> str:
    amount = library.tally.targets.get(target)
    return f"{amount.kernels:,} ({size_text(amount.bytes)})" if amount else "-"


def _table(report: Report, width: int) -> Iterator[str]:
    """Columns that do not fit go into further tables."""
    names = _aligned(["kernels (size)", *(printable(library.name) for library in report.libraries)], "<")
    columns = [_aligned([target, *(_cell(it, target) for it in report.libraries)], ">") for target in report.targets]
    while columns:
        shown = [names, columns.pop(0)]
        while columns and sum(len(_GAP + column[0]) for column in [*shown, columns[0]]) <= width:
            shown.append(columns.pop(0))
        yield from (_GAP + _GAP.join(cells) for cells in zip(*shown, strict=True))
        if columns:
            yield ""


def _aligned(cells: Sequence[str], side: str) -> list[str]:
    width = min(max(map(len, cells)), _MAX_COLUMN_WIDTH)
    return [f"{cell:{side}{width}}" for cell in cells]
