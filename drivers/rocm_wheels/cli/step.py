"""Carries out one step of a build. Bazel starts this program, and you can rerun a failed step with the same flags.

A step is a function. Its parameters `request`, `host`, `anchor` and `arguments` are filled by name, and the others get
the outputs, in order. Only the step's own module is imported, so the step depends on no other code.
"""

import contextlib
import importlib
import inspect
import io
import json
import os
import select
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from absl import app, flags

from rocm_wheels.base.errors import report_failures
from rocm_wheels.base.host import Host
from rocm_wheels.base.records import read_json

_STEP = flags.DEFINE_string("step", None, "The function, such as building.wheel.build_wheel.", required=True)
_REQUEST = flags.DEFINE_string("request", None, "The JSON request that a rule wrote.", required=True)
_ANCHOR = flags.DEFINE_string("host", None, "The anchor of @rocm_host. Without it, the environment is read.")
_OUTPUTS = flags.DEFINE_multi_string("output", [], "A file or folder for the step to write.")

_WORKER_FLAG = "--persistent_worker"
# The Bazel server's PID file, relative to the execution root. It exists only for an action that runs locally.
_SERVER_PID = Path("../../server/server.pid.txt")


def _run_step(arguments: list[str]) -> None:
    module, _, name = _STEP.value.rpartition(".")
    step = getattr(importlib.import_module(f"rocm_wheels.{module}"), name)
    parameters = inspect.signature(step).parameters
    anchor = Path(_ANCHOR.value) if _ANCHOR.value else None
    by_name: dict[str, Callable[[], object]] = {
        "request": lambda: read_json(parameters["request"].annotation, Path(_REQUEST.value)),
        "host": lambda: Host.beside(anchor) if anchor else Host.from_environment(os.environ),
        "anchor": lambda: anchor,
        "arguments": lambda: arguments,
    }
    outputs = zip([name for name in parameters if name not in by_name], map(Path, _OUTPUTS.value), strict=True)
    step(**dict(outputs), **{name: value() for name, value in by_name.items() if name in parameters})


def _end_with_bazel() -> None:
    """Ends this process when the Bazel server dies. Otherwise it would run on, and block the next build."""
    if hasattr(os, "pidfd_open"):
        with contextlib.suppress(OSError):
            select.select([os.pidfd_open(int(_SERVER_PID.read_bytes()))], [], [])
            os.kill(os.getpid(), signal.SIGTERM)


def _serve_as_worker() -> None:
    """Runs one step after another, as one of Bazel's persistent workers with the JSON protocol."""
    # Bazel reads the worker's responses from standard output, so no child process may write there.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for line in sys.stdin:
        with contextlib.redirect_stderr(output := io.StringIO()), contextlib.redirect_stdout(output):
            flags.FLAGS.unparse_flags()
            flags.FLAGS([*sys.argv, *json.loads(line)["arguments"]])
            status = report_failures(lambda: _run_step([]))
        print(json.dumps({"exitCode": status, "output": output.getvalue()}), file=answers, flush=True)


if __name__ == "__main__":
    if _WORKER_FLAG in sys.argv:
        sys.argv.remove(_WORKER_FLAG)
        _serve_as_worker()
    else:
        threading.Thread(target=_end_with_bazel, daemon=True).start()
        app.run(lambda argv: report_failures(lambda: _run_step(argv[1:])))
