"""Writes the outputs of an import check that has passed, on Linux and on Windows."""

import shutil
from pathlib import Path

from rocm_wheels.base.requests import real_name
from rocm_wheels.release.finishing.requests import ImportRequest
from rocm_wheels.wheel.metadata import wheels_in


def record_pass(request: ImportRequest, report: Path, text: str) -> None:
    report.write_text(text, encoding="utf-8")
    if request.passed:
        request.passed.mkdir(exist_ok=True)
        for wheel in wheels_in(request.wheels):
            shutil.copyfile(wheel, request.passed / real_name(wheel))
