"""The benchmark's CPU time, which it adds up from scans of /proc."""

import itertools
import threading

import pytest

from benchmarks.builds import measure


@pytest.mark.parametrize("scan_during_reaping", [{1: 5.0}, {1: 65.0, 2: 60.0}], ids=["lost", "counted twice"])
def test_a_process_that_is_reaped_during_a_scan_counts_once(monkeypatch, scan_during_reaping):
    scans = itertools.repeat({1: 5.0})

    def work():
        nonlocal scans
        scans = itertools.chain([scan_during_reaping], itertools.repeat({1: 65.0}))

    monkeypatch.setattr(measure, "_cpu_by_process", lambda _: next(scans))
    monkeypatch.setattr(measure.time, "process_time", lambda: 0.0)

    assert measure.measure(work, with_servers=True).cpu_seconds == 60.0


@pytest.mark.parametrize("last_scan", [{1: 5.0}, {1: 5.0, 2: 20.0}], ids=["ended", "still ending"])
def test_the_launchers_server_counts_once(monkeypatch, last_scan):
    scan, seen = {1: 5.0}, threading.Event()

    def is_server(pid):
        if pid == 2:
            seen.set()
        return pid == 2

    def work():
        nonlocal scan
        scan = {1: 5.0, 2: 20.0}
        seen.wait()
        scan = last_scan

    monkeypatch.setattr(measure, "_cpu_by_process", lambda _: scan)
    monkeypatch.setattr(measure, "_is_launchers_server", is_server)
    monkeypatch.setattr(measure, "_SAMPLE_SECONDS", 0.01)
    monkeypatch.setattr(measure.time, "process_time", lambda: 0.0)

    assert measure.measure(work, with_servers=True).cpu_seconds == 20.0
