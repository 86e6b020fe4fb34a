"""What all drivers share."""

import contextlib
import os
import select
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, TypeVar

from absl import app, flags

from rocm_wheels.base.errors import report_failures
from rocm_wheels.base.records import read_json

_REQUEST = flags.DEFINE_string("request", None, "The JSON request that a rule wrote.", required=True)

# As an action sees it from the execution root. Nothing else has a server there.
_SERVER_PID = Path("../../server/server.pid.txt")

Request = TypeVar("Request")


def run_driver(kind: type[Request], main: Callable[[Request, list[str]], int | None]) -> NoReturn:
    """Calls `main` with the request and the arguments that are not flags."""

    def body(argv: list[str]) -> int:
        return report_failures(lambda: main(read_json(kind, Path(_REQUEST.value)), argv[1:]))

    threading.Thread(target=_end_with_bazel, daemon=True).start()
    app.run(body)


def _end_with_bazel() -> None:
    """A server that is killed cannot stop its actions, and the next build would wait for them."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            select.select([os.pidfd_open(int(_SERVER_PID.read_bytes()))], [], [])
            os.kill(os.getpid(), signal.SIGTERM)
