"""Audits a built wheel and, if it is sound, puts it in a folder under its real name."""

import shutil
from pathlib import Path

from absl import flags

from rocm_wheels.audit.coverage import describe, find_faults
from rocm_wheels.audit.wheel import read_gpu_code
from rocm_wheels.drivers.program import run_driver
from rocm_wheels.errors import UserError
from rocm_wheels.requests import FinishRequest, real_name

_OUTPUT = flags.DEFINE_string("output", None, "The folder for the wheel.", required=True)
_REPORT = flags.DEFINE_string("report", None, "Where to write what the audit found.", required=True)


def main(request: FinishRequest, _: list[str]) -> None:
    name = real_name(request.wheel)
    code = read_gpu_code(request.wheel, name)
    if faults := find_faults(code, request.gpu_libraries, request.gfx):
        raise UserError("\n  ".join([f"{request.label}: {name} failed its audit.", *faults]))
    Path(_REPORT.value).write_text(f"{name}\n{describe(code)}\n", encoding="utf-8")
    Path(_OUTPUT.value).mkdir(exist_ok=True)
    shutil.copyfile(request.wheel, Path(_OUTPUT.value, name))


if __name__ == "__main__":
    run_driver(FinishRequest, main)
