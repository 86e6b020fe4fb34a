"""Says why two wheels differ. Exits with 0 if their bytes are equal, 1 if not, 2 on unreadable input."""

import argparse
import dataclasses
import json
from pathlib import Path

from rocm_wheels.base.errors import EXIT_FAILED, UserError
from rocm_wheels.cli.commands.wheel_input import progress_bar, refusing_bad_input, wheels_at, write
from rocm_wheels.wheel.audit.diff import as_lines, compare
from rocm_wheels.wheel.audit.findings import listed

JSON_VERSION = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="A", help="a wheel, or a folder that holds one")
    parser.add_argument("second", metavar="B", help="the wheel to compare it with")
    parser.add_argument("--json", action="store_true", help="print JSON, which names every kernel that differs")


def run(arguments: argparse.Namespace) -> int:
    return refusing_bad_input(lambda: _diff(arguments))


def _one_wheel(argument: str) -> Path:
    wheels = wheels_at(argument)
    if len(wheels) > 1:
        raise UserError(f"{argument} has {len(wheels)} wheels: {listed(wheel.name for wheel in wheels)}. Name one.")
    return wheels[0]


def _diff(arguments: argparse.Namespace) -> int:
    first, second = _one_wheel(arguments.first), _one_wheel(arguments.second)
    with progress_bar([first, second]) as progress:
        difference = compare(first, second, progress)
    if arguments.json:
        write(json.dumps({"version": JSON_VERSION, **dataclasses.asdict(difference)}, indent=1) + "\n")
    else:
        write("\n".join(as_lines(difference) or ["The wheels have the same bytes."]) + "\n")
    return 0 if difference.is_identical else EXIT_FAILED
