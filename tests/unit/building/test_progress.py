import argparse
import dataclasses
import json

import pytest

from rocm_wheels.building.failure import first_error
from rocm_wheels.building.progress import describe_progress
from rocm_wheels.building.workspace import open_workspace
from rocm_wheels.cli.commands import progress
from rocm_wheels.compiling.record import Call
from tests.support.files import write_tree


def line(kind, result, seconds):
    return json.dumps(dataclasses.asdict(Call(kind, "a", result, 0, 0.0, seconds, 0, seconds))) + "\n"


def test_progress_counts_compiles_and_hits(tmp_path, monkeypatch, capsys):
    def show():
        progress.run(argparse.Namespace(once=True))
        return capsys.readouterr().out

    monkeypatch.setenv("ROCM_WHEELS_CACHE", str(tmp_path))
    assert show() == "No build is running.\n"
    with open_workspace(tmp_path / "builds", "//wheels:torch", tmp_path / "out") as workspace:
        workspace.report("building", jobs=2)
        assert show().startswith("//wheels:torch: building, 0.")
        objects = "".join(f"build dir/{number}.cpp.o: CXX a.cpp\n" for number in range(125))
        write_tree(workspace.source, {"build/build.ninja": f"{objects}build lib.so: LINK dir/0.cpp.o\n"})
        calls = line("host", "hit", 0.1) * 3 + line("hip", "miss", 90) + line("host", "miss", 40)
        workspace.record.write_text(calls + line("link", "uncacheable", 500) + '{"kind": "ho')
        assert describe_progress(workspace, workspace.status().started + 75) == (
            "//wheels:torch: 5/125 compiles, 3 cache hits, 1m15s so far"
        )
    assert "//wheels:torch finished after 5 compiles, 3 cache hits" in show()


@pytest.mark.parametrize(
    ("log", "first"),
    [
        ("a.c:1:1: warning: error: x\nb.c:2:3: fatal error: y\nc.c:1:1: error: z", "b.c:2:3: fatal error: y"),
        (
            "FAILED: l\nld a.o\na.o: undefined reference to `f'\nclang: error: linker failed",
            "a.o: undefined reference to `f'",
        ),
        ("FAILED: a.o\nclang -c a.c\nStack dump:\nclang++: error: Segmentation fault", "FAILED: a.o"),
        ("-- Test HAS_WERROR - Failed\nCMake Error at x:1\n  why", "CMake Error at x:1"),
        ("noise\n" * 50 + "Traceback\n" + "  frame\n" * 10 + "KeyError: 'x'", "Traceback"),
    ],
)
def test_the_first_real_error_is_found(log, first):
    assert first_error(log.splitlines())[0] == first


def test_an_unfamiliar_error_is_shown_without_the_command_or_later_steps():
    log = ["[1/3] a.o", "FAILED: b.o", "clang -c b.c", "something odd", "[3/3] c.o", "c.c:1:1: warning: x"]
    assert first_error(log) == ["FAILED: b.o", "something odd"]


@pytest.mark.parametrize(
    "error",
    [
        r"C:\rw\a.c(4,12): error: use of undeclared identifier 'x'",
        r"a.cpp(7): fatal error C1083: Cannot open include file: 'x.h': No such file or directory",
        "lld-link: error: undefined symbol: atexit",
        "a.obj : error LNK2019: unresolved external symbol x",
    ],
)
def test_the_error_of_a_windows_tool_is_found_above_a_traceback(error):
    assert first_error(["a.c(1,1): warning: unused", error, *["  File ..."] * 20])[0] == error
