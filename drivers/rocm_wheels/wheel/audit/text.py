"""Writes an audit's report for a terminal."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence

from rocm_wheels.base.errors import printable
from rocm_wheels.wheel.audit.findings import counted, listed, size_text
from rocm_wheels.wheel.audit.fit import Answer
from rocm_wheels.wheel.audit.report import Report
from rocm_wheels.wheel.audit.wheel import Library

_GAP = "  "
_MAX_COLUMN_WIDTH = 200

# The names by which the user asked for some targets.
Names = Mapping[str, str]


def gpu_text(target: str, names: Names | None) -> str:
    return f"{names[target]} ({target})" if names and target in names else target


def answer_text(answer: Answer) -> str:
    return ("yes" if answer.runs else "no") + (f", {answer.reason}" if answer.reason else "")


def found_gpus(report: Report) -> Iterator[tuple[str, str]]:
    """Yields the rows that list the GPUs a wheel runs on, for when the user named none."""
    groups: dict[tuple[bool, str], list[str]] = {}
    for it in report.fit.answers:
        groups.setdefault((not it.runs, "" if it.runs else it.reason), []).append(it.target)
    for (fails, reason), targets in sorted(groups.items()):
        yield ("Not on", f"{', '.join(targets)}: {reason}") if fails else ("Runs on", ", ".join(targets))


def answers_of_set(reports: Sequence[Report], gfx: Sequence[str]) -> Iterator[Answer]:
    for target in gfx:
        failing = [it.name for it in reports if not any(one.runs for one in it.fit.answers if one.target == target)]
        yield Answer(target, not failing, f"because of {listed(failing, 2)}" if failing else "")


def set_as_text(reports: Sequence[Report], gfx: Sequence[str], names: Names, width: int) -> str:
    rows = [(gpu_text(it.target, names), answer_text(it)) for it in answers_of_set(reports, gfx)]
    return "".join(f"{line}\n" for line in [f"All {len(reports)} wheels", *_rows(rows, width)])


def _rows(rows: Sequence[tuple[str, str]], width: int) -> Iterator[str]:
    for heading, (_, text) in zip(_aligned([printable(it) for it, _ in rows], "<"), rows, strict=True):
        start = _GAP + heading + _GAP
        lines = textwrap.wrap(
            printable(text), max(width - len(start), 40), break_long_words=False, break_on_hyphens=False
        )
        yield from ((" " * len(start) if index else start) + line for index, line in enumerate(lines))


def verdict_text(report: Report) -> str:
    faults = len(report.faults)
    notes = len(report.findings) - faults
    return ", ".join([counted(faults, "fault") if faults else report.verdict, *[counted(notes, "note")] * bool(notes)])


def fit_lines(report: Report, width: int, names: Names | None) -> Iterator[str]:
    """Yields the lines that say where the wheel runs."""
    asked = [(gpu_text(it.target, names), answer_text(it)) for it in report.fit.answers]
    further = [("Also for", ", ".join(report.further_targets))] * bool(report.further_targets)
    return _rows([*(asked if report.requested else found_gpus(report)), *report.fit.needs(), *further], width)


def as_text(report: Report, width: int = 120, names: Names | None = None) -> str:
    """The first line is the wheel's name, and the last its verdict."""
    lines = [report.name, *([] if report.error else fit_lines(report, width, names))]
    lines += [_GAP + line for line in report.provenance]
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
    further = report.further_targets
    targets = [target for target in report.targets if target not in further]
    columns = [_aligned([target, *(_cell(it, target) for it in report.libraries)], ">") for target in targets]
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
