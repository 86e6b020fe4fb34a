"""Writes audits' reports as one HTML page, which has no script and loads nothing."""

import html
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rocm_wheels.base.errors import printable
from rocm_wheels.wheel.audit.findings import counted, size_text
from rocm_wheels.wheel.audit.fit import Answer
from rocm_wheels.wheel.audit.report import Report
from rocm_wheels.wheel.audit.targets import modes_of, modes_of_all
from rocm_wheels.wheel.audit.text import Names, answers_of_set, found_gpus, gpu_text, verdict_text
from rocm_wheels.wheel.audit.wheel import Library
from rocm_wheels.wheel.page import page_start


def as_page(reports: Sequence[Report], gfx: Sequence[str] = (), names: Names | None = None) -> str:
    lines = [page_start("ROCm wheel audit", Path(__file__).with_name("page.css"))]
    if len(reports) > 1:
        if gfx:
            lines += [f"<h2>All {len(reports)} wheels</h2>", *_answers(answers_of_set(reports, gfx), names)]
        links = (f'<li>{_verdict(it)} <a href="#wheel-{i}">{_text(it.name)}</a>' for i, it in enumerate(reports))
        lines += ["<nav><ul>", *links, "</ul></nav>"]
    for index, report in enumerate(reports):
        lines += [f'<section id="wheel-{index}">', *_section(report, names), "</section>"]
    return "\n".join([*lines, "</html>\n"])


def _text(text: str) -> str:
    return html.escape(printable(text))


def _verdict(report: Report) -> str:
    return f'<span class="tag {report.verdict}">{verdict_text(report)}</span>'


def _answers(answers: Iterable[Answer], names: Names | None) -> Iterator[str]:
    yield '<ul class="answers">'
    for it in answers:
        style, word = ("sound", "yes") if it.runs else ("faulty", "no")
        gpu = _text(gpu_text(it.target, names))
        yield f'<li class="{style}"><b>{gpu}: {word}</b> <small>{_text(it.reason)}</small>'
    yield "</ul>"


def _section(report: Report, names: Names | None) -> Iterator[str]:
    yield f"<h2>{_text(report.name)} {_verdict(report)}</h2>"
    if report.error:
        yield f"<p>{_text(report.error)}</p>"
        return
    if report.requested:
        yield from _answers(report.fit.answers, names)
    rows = [*(() if report.requested else found_gpus(report)), *report.fit.needs(), ("Size", size_text(report.size))]
    yield '<dl class="needs">' + "".join(f"<dt>{heading}<dd>{_text(text)}" for heading, text in rows) + "</dl>"
    for line in report.provenance:
        yield f'<p class="facts">{_text(line)}</p>'
    if report.libraries:
        yield from _table(report)
    yield "<ul>"
    for finding in report.findings:
        style, word = ("tag faulty", "fault") if finding.is_fault else ("tag", "note")
        yield f'<li><span class="{style}">{word}: {finding.code}</span> {_text(finding.message)}'
    yield "</ul>"
    if report.linkages:
        yield f"<details><summary>What its binaries need ({counted(len(report.linkages), 'file')})</summary><dl>"
        for member, linkage in report.linkages.items():
            yield f"<dt>{_text(member)}<dd>{_text(', '.join(linkage.needed) or 'nothing')}"
            yield from (f"<dd>{kind}: {_text(':'.join(entries))}" for kind, entries in linkage.search_paths.items())
        yield "</dl></details>"


def _table(report: Report) -> Iterator[str]:
    targets = sorted(report.targets, key=set(report.further_targets).__contains__)
    yield '<div class="scroll" tabindex="0"><table><caption>Kernels, and the size of their code</caption>'
    yield '<thead><tr><th scope="col">Library' + "".join(f'<th scope="col">{_text(it)}' for it in targets) + "<tbody>"
    faults = {(finding.member, target) for finding in report.findings if finding.is_fault for target in finding.targets}
    for library in report.libraries:
        cells = "".join(_cell(library, target, (library.name, target) in faults) for target in targets)
        yield f'<tr><th scope="row">{_text(library.name).replace("/", "/<wbr>")}{cells}'
    yield "</table></div>"


def _cell(library: Library, target: str, is_faulty: bool) -> str:
    start = '<td class="faulty">' if is_faulty else "<td>"
    if amount := library.tally.targets.get(target):
        return f"{start}{amount.kernels:,}<small>{size_text(amount.bytes)}</small>"
    is_served = modes_of(target) <= modes_of_all(library.tally.targets)
    return start + ("<small>covered</small>" if is_served else "none")
