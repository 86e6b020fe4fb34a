"""Audits a built wheel and, if it is sound, stamps it and puts it in a folder under its real name."""

import shutil
from pathlib import Path

from absl import flags

from rocm_wheels.audit.coverage import describe, find_faults
from rocm_wheels.audit.images import missing_images
from rocm_wheels.audit.wheel import read_gpu_code
from rocm_wheels.drivers.program import run_driver
from rocm_wheels.errors import UserError, printable
from rocm_wheels.finishing.metadata import wheel_in
from rocm_wheels.finishing.requests import FinishRequest, Stamp
from rocm_wheels.finishing.sets import conflicts
from rocm_wheels.finishing.stamp import stamp_wheel
from rocm_wheels.requests import real_name

_OUTPUT = flags.DEFINE_string("output", None, "The folder for the wheel.", required=True)
_REPORT = flags.DEFINE_string("report", None, "Where to write what the audit found.", required=True)


def main(request: FinishRequest, _: list[str]) -> None:
    name = real_name(request.wheel)
    code = read_gpu_code(request.wheel, name)
    faults = find_faults(code, request.gpu_libraries, request.gfx, request.partial_gpu_libraries)
    if lacking := missing_images(code, request.image_processors):
        faults.append(f"It has no AOTriton images for {', '.join(lacking)}, so flash attention would fail there.")
    if faults:
        raise UserError("\n  ".join([f"{request.label}: {name} failed its audit.", *faults]))
    (folder := Path(_OUTPUT.value)).mkdir(exist_ok=True)
    if request.stamp == Stamp():
        others = {wheel.name: wheel for wheel in map(wheel_in, request.dependencies)}
        if faults := conflicts({name: request.wheel} | others):
            raise UserError(" ".join([f"{request.label}:", *faults, "Change that requirement, or the version."]))
        shutil.copyfile(request.wheel, folder / name)
    else:
        name = stamp_wheel(request.wheel, name, request.stamp, folder)
    lines = [name, describe(code), *map(printable, request.notes)]
    Path(_REPORT.value).write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    run_driver(FinishRequest, main)
