"""Tells where a finished build's time went: as text, and as a timeline beside its log."""

import sys
import time

from rocm_wheels.building.workspace import Workspace
from rocm_wheels.compiling.record import read_record
from rocm_wheels.compiling.report import describe_build
from rocm_wheels.compiling.timeline import timeline


def report_build(workspace: Workspace, *, set_up: float, expect_hip: bool) -> None:
    """`set_up` is the time at which upstream's build began."""
    status, calls = workspace.status(), read_record(workspace.record)
    times = {"started": status.started, "set_up": set_up, "finished": time.time()}
    workspace.timeline.write_text(timeline(status.label, calls, **times), encoding="utf-8")
    print(describe_build(status.label, calls, **times, expect_hip=expect_hip), file=sys.stderr)
