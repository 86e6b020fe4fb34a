"""Lets a driver serve as one of Bazel's persistent workers, with the JSON protocol."""

import contextlib
import io
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from absl import flags

from rocm_wheels.base.errors import report_failures
from rocm_wheels.base.records import read_json
from rocm_wheels.cli.drivers.program import Request, run_driver

_WORKER_FLAG = "--persistent_worker"


def run_driver_or_worker(kind: type[Request], main: Callable[[Request, list[str]], int | None]) -> NoReturn:
    if _WORKER_FLAG not in sys.argv:
        run_driver(kind, main)
    # Bazel takes all of the standard output for answers, so no child may inherit it.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for line in sys.stdin:
        with contextlib.redirect_stderr(output := io.StringIO()), contextlib.redirect_stdout(output):
            flags.FLAGS([sys.argv[0], *json.loads(line)["arguments"]])
            status = report_failures(lambda: main(read_json(kind, Path(flags.FLAGS.request)), []))
        print(json.dumps({"exitCode": status, "output": output.getvalue()}), file=answers, flush=True)
    sys.exit()
