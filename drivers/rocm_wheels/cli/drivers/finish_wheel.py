"""Makes a built wheel portable, stamps it, records its provenance and, if it passes its audit, puts it in a folder."""

from pathlib import Path

from absl import flags

from rocm_wheels.base.records import to_json
from rocm_wheels.cli.drivers.host_flag import current_host
from rocm_wheels.cli.drivers.worker import run_driver_or_worker
from rocm_wheels.release.finishing.finish import finish_wheel
from rocm_wheels.release.finishing.requests import FinishRequest

_OUTPUT = flags.DEFINE_string("output", None, "The folder for the wheel.", required=True)
_REPORT = flags.DEFINE_string("report", None, "Where to write what the audit found.", required=True)
_SUMMARY = flags.DEFINE_string("summary", None, "Where to write what dependants need to know.", required=True)


def main(request: FinishRequest, _: list[str]) -> None:
    finished = finish_wheel(request, current_host(), Path(_OUTPUT.value))
    Path(_REPORT.value).write_text(finished.report, encoding="utf-8")
    Path(_SUMMARY.value).write_text(to_json(finished.summary), encoding="utf-8")


if __name__ == "__main__":
    run_driver_or_worker(FinishRequest, main)
