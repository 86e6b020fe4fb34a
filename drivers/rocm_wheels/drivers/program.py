"""What all drivers share."""

from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, TypeVar

from absl import app, flags

from rocm_wheels.errors import report_failures
from rocm_wheels.records import read_json

_REQUEST = flags.DEFINE_string("request", None, "The JSON request that a rule wrote.", required=True)

Request = TypeVar("Request")


def run_driver(kind: type[Request], main: Callable[[Request, list[str]], int | None]) -> NoReturn:
    """Calls `main` with the request and the arguments that are not flags."""

    def body(argv: list[str]) -> int:
        return report_failures(lambda: main(read_json(kind, Path(_REQUEST.value)), argv[1:]))

    app.run(body)
