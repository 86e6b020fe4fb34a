"""Installs the wheels in a Python environment, in place of the old ones. If that fails, nothing changes."""

import argparse
import os
import signal
import sys
from pathlib import Path

from rocm_wheels.base.errors import printable, report_failures
from rocm_wheels.base.records import read_json
from rocm_wheels.release.installing.environment import find_prefix
from rocm_wheels.release.installing.install import InstallRequest, install
from rocm_wheels.release.installing.journal import STOP_SIGNALS


def _stop(*_: object) -> None:
    """Ignores further signals, so that a second Ctrl-C cannot interrupt the rollback that the first one starts."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> None:
    # Use argparse: people type these flags, and absl's --help would bury them among its own.
    parser = argparse.ArgumentParser(prog="bazel run TARGET --", description=__doc__)
    parser.add_argument("--request", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--venv", metavar="DIR", help="a virtual or conda environment (default: the active one)")
    parser.add_argument(
        "--keep-old", "--keep_old", action="store_true", help="keep old projects that no new wheel has the name of"
    )
    arguments = parser.parse_args()
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    prefix = find_prefix(arguments.venv, os.environ)
    for line in install(read_json(InstallRequest, arguments.request), prefix, arguments.keep_old):
        print(printable(line))


if __name__ == "__main__":
    sys.exit(report_failures(main))
