"""Checks wheels' GPU code, loading and packaging. Exits with 0 if sound, 1 on a fault, 2 on unreadable input."""

import argparse
import os
import shutil
from pathlib import Path

from rocm_wheels.base.errors import EXIT_FAILED, UserError
from rocm_wheels.base.gpu_lists import lookup_key, read_targets, split_list
from rocm_wheels.base.gpu_table import every_processor, processors_by_name
from rocm_wheels.cli.commands.wheel_input import (
    EXIT_UNREADABLE,
    allowed_codes,
    complain,
    progress_bar,
    refusing_bad_input,
    wheels_at,
    without_repeats,
    write,
)
from rocm_wheels.wheel.audit.findings import counted
from rocm_wheels.wheel.audit.json_report import as_json, overall_verdict
from rocm_wheels.wheel.audit.page import as_page
from rocm_wheels.wheel.audit.report import audit_set
from rocm_wheels.wheel.audit.targets import in_order
from rocm_wheels.wheel.audit.text import Names, as_text, set_as_text

_STATUS = {"sound": 0, "faulty": EXIT_FAILED, "unreadable": EXIT_UNREADABLE}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("wheels", nargs="+", metavar="WHEEL_OR_FOLDER", help="wheels that are installed together")
    parser.add_argument(
        "--gfx",
        action="append",
        metavar="LIST",
        help="the GPUs to answer yes or no for: targets, families or products",
    )
    parser.add_argument("--allow", action="append", default=[], metavar="CODES", help="findings to report as notes")
    parser.add_argument("--json", action="store_true", help="print JSON in place of text")
    parser.add_argument("--html", metavar="FILE", help="also write a self-contained page")


def run(arguments: argparse.Namespace) -> int:
    return refusing_bad_input(lambda: _audit(arguments))


def product_names(text: str) -> Names:
    """Maps each target to the product names that the user typed for it, so that the report can use them."""
    names = processors_by_name() | {processor: [processor] for processor in every_processor()}
    items = split_list(text, {lookup_key(name): found for name, found in names.items()})
    products: dict[str, list[str]] = {}
    for item, found in items:
        if len(found) == 1 and "gfx" not in item.lower():
            products.setdefault(found[0], []).append(item)
    return {target: ", ".join(dict.fromkeys(items)) for target, items in products.items()}


def _audit(arguments: argparse.Namespace) -> int:
    gfx = in_order(read_targets(",".join(arguments.gfx))) if arguments.gfx else []
    names = product_names(",".join(arguments.gfx)) if arguments.gfx else {}
    allowed = allowed_codes(arguments.allow)
    page = None if arguments.html is None else Path(os.path.expanduser(arguments.html))
    if page and (page.is_dir() or not page.parent.is_dir() or page.suffix.lower() == ".whl"):
        raise UserError(f"--html: cannot write the page to {page}. Name an .html file in a folder that exists.")
    wheels = without_repeats(wheel for argument in arguments.wheels for wheel in wheels_at(argument))

    with progress_bar(wheels) as progress:
        reports = audit_set(wheels, gfx, allowed, progress)

    if page:
        page.write_text(as_page(reports, gfx, names), encoding="utf-8")
    if arguments.json:
        write(as_json(reports))
    else:
        width = shutil.get_terminal_size((120, 24)).columns
        head = [set_as_text(reports, gfx, names, width)] if gfx and len(reports) > 1 else []
        write("\n".join([*head, *(as_text(report, width, names) for report in reports)]))
        if len(reports) > 1:
            verdicts = [report.verdict for report in reports]
            totals = ", ".join(f"{verdicts.count(it)} {it}" for it in _STATUS if it in verdicts)
            write(f"\n{counted(len(reports), 'wheel')}: {totals}\n")
    for report in reports:
        if report.error:
            complain(report.error)
    return _STATUS[overall_verdict(reports)]
