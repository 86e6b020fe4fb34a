import json

from rocm_wheels.compiling.record import Call
from rocm_wheels.compiling.report import describe_build
from rocm_wheels.compiling.timeline import timeline


def call(kind, source, result, started, finished, **details):
    return Call(kind, f"/build/src/{source}", result, 0, started, finished, finished - started, 0, source, **details)


def test_the_phases_add_up_to_the_whole_and_the_results_to_the_passes():
    calls = [
        call("host", "a.cpp", "hit", 10, 11),
        call("hip", "b.hip", "hit", 10, 12),
        call("hip", "b.hip", "hit", 11, 13, target="gfx942"),
        call("hip", "b.hip", "miss", 12, 90, target="gfx1100"),
        call("join", "b.hip", "uncacheable", 90, 91),
        call("hip", "c\x1b.hip", "uncacheable", 20, 30, unsplit="-fgpu-rdc"),
        call("link", "", "uncacheable", 85, 95),
    ]
    assert describe_build("//:w", calls, started=0, set_up=2, finished=100, expect_hip=True).splitlines() == [
        "//:w took 1m40s: setting up 2.0s, configuring and generating 8.0s, compiling 1m21s, linking 4.0s, "
        "packaging 5.0s",
        "                  passes    hits  misses  uncacheable  CPU time",
        "  C and C++            1       1       0            0      1.0s",
        "  HIP, host            1       1       0            0      2.0s",
        "  HIP, gfx1100         1       0       1            0     1m18s",
        "  HIP, gfx942          1       1       0            0      2.0s",
        "  HIP, not split       1       0       0            1     10.0s",
        "  all                  5       3       1            1     1m33s",
        "  not split, 1 of them: -fgpu-rdc",
        "  slowest:  1m22s  b.hip",
        "            10.0s  c\\x1b.hip",
        "//:w: HIP compiles: 2 (hits 0, misses 1, uncacheable 1); "
        "C and C++ compiles: 1 (hits 1, misses 0, uncacheable 0)",
    ]


def test_the_timeline_puts_calls_that_overlap_in_rows_of_their_own():
    calls = [
        call("link", "", "uncacheable", 106, 108),
        call("hip", 'b".hip', "miss", 103, 106, target="gfx942"),
        call("hip", 'b".hip', "hit", 103.5, 104),
        call("host", "a.cpp", "hit", 104, 107),
    ]
    events = json.loads(timeline("//:w", calls, started=100, set_up=102, finished=110))["traceEvents"]
    titles = {it.get("tid"): it["args"]["name"] for it in events if it["ph"] == "M"}
    assert titles == {None: "//:w", 1: "phases", 2: "compiler calls", 3: "compiler calls"}
    spans = [it for it in events if it["ph"] == "X"]
    assert [(it["tid"], it["name"], it["ts"] / 1e6, it["dur"] / 1e6) for it in spans] == [
        (1, "setting up", 0, 2),
        (1, "the project's build", 2, 6),
        (1, "packaging", 8, 2),
        (2, 'b".hip (gfx942)', 3, 3),
        (3, 'b".hip (host)', 3.5, 0.5),
        (3, "a.cpp", 4, 3),
        (2, "link", 6, 2),
    ]
    assert spans[3]["args"]["result"] == "miss"
