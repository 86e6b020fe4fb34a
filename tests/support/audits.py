"""Runs the audit and the diff as a user does."""

import contextlib
import dataclasses
import io
import json
import os
import sys
from unittest import mock

from rocm_wheels.cli.main import main


@dataclasses.dataclass
class Run:
    status: int
    out: str
    err: str


def rocm_wheels(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["rocm-wheels", *map(str, arguments)]),
        mock.patch.dict(os.environ, BUILD_WORKING_DIRECTORY="", COLUMNS="120"),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        return Run(main(), out.getvalue(), err.getvalue())


class Audit:
    def __init__(self, *arguments):
        run = rocm_wheels("audit", "--json", *arguments)
        self.wheels = json.loads(run.out)["wheels"]
        findings = [finding for wheel in self.wheels for finding in wheel["findings"]]
        self.faults = [f"{it['code']}: {it['message']}" for it in findings if it["severity"] == "fault"]
        self.notes = [f"{it['code']}: {it['message']}" for it in findings if it["severity"] == "note"]
        assert (run.status, run.err) == (int(bool(self.faults)), "")

    @property
    def kernels(self):
        libraries = [library for wheel in self.wheels for library in wheel["libraries"]]
        return {it["name"]: {gfx: amount["kernels"] for gfx, amount in it["targets"].items()} for it in libraries}

    def has_faults(self, *starts):
        """Asserts that it has exactly these."""
        assert len(self.faults) == len(starts), self.faults
        assert [fault[: len(start)] for fault, start in zip(self.faults, starts, strict=True)] == list(starts)
        return self
