"""What the import checks of Linux and of Windows share."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from absl import flags

from rocm_wheels.base.host import Host
from rocm_wheels.cli.drivers.host_flag import current_host
from rocm_wheels.cli.drivers.program import run_driver
from rocm_wheels.release.finishing.requests import ImportRequest
from rocm_wheels.wheel.metadata import wheels_in

_REPORT = flags.DEFINE_string("report", None, "Where to write what was installed and imported.", required=True)


def run_import_check(check: Callable[[ImportRequest, Host, Path], str]) -> NoReturn:
    def main(request: ImportRequest, _: list[str]) -> None:
        report = Path(_REPORT.value)
        report.write_text(check(request, current_host(), report), encoding="utf-8")
        if request.passed:
            request.passed.mkdir(exist_ok=True)
            for wheel in wheels_in(request.wheels):
                shutil.copyfile(wheel, request.passed / wheel.name)

    run_driver(ImportRequest, main)
