"""The code that runs on Windows takes nothing of Linux for granted."""

import argparse
import os
import subprocess
import sys
import types

from rocm_wheels.base.files import is_locked, locked
from rocm_wheels.base.host import Host
from rocm_wheels.cli.commands import doctor
from tests.support.files import REPOSITORY

ON_WINDOWS = [
    "building.aotriton.hand_over",
    "building.aotriton.prefix",
    "building.source",
    "building.wheel",
    "building.windows.build_site",
    "cli.main",
    "cli.step",
    "release.finishing.finish",
    "release.finishing.gather",
    "release.importing.step",
    "release.importing.windows",
    "stacks.checkouts.main",
    "stacks.locking.fetch",
]


def start(code, *arguments):
    prelude = (
        "import sys; from tests.support.like_windows import hide_linux; hide_linux(); sys.path[:0] = ['drivers']\n"
    )
    command = [sys.executable, "-c", prelude + code, *arguments]
    return subprocess.Popen(command, cwd=REPOSITORY, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def test_the_drivers_import_without_what_windows_lacks():
    """If this fails, move the import of the Linux-only module into the function that uses it."""
    code = "for name in sys.argv[1:]: __import__('rocm_wheels.' + name)"
    with start(code, *ON_WINDOWS) as python:
        assert python.wait() == 0


def test_a_lock_without_fcntl_is_seen_and_waited_for(tmp_path):
    code = """
from pathlib import Path
from rocm_wheels.base.files import is_locked, locked
print(is_locked(path := Path(sys.argv[1])), flush=True)
with locked(path):
    print(path.with_suffix(".done").exists(), flush=True)
    sys.stdin.read()
"""
    with locked(lock := tmp_path / "a.lock"):
        python = start(code, lock)
        assert python.stdout.readline() == "True\n"
        lock.with_suffix(".done").touch()
    with python:
        assert python.stdout.readline() == "True\n"
        assert is_locked(lock)
    assert not is_locked(lock)


def test_the_cache_folder_is_in_the_local_application_data(tmp_path):
    assert Host.from_environment({"HOME": "/c/Users/a", "LOCALAPPDATA": str(tmp_path)}).cache == tmp_path / "rules_rocm"


def test_the_doctor_checks_windowss_own_needs(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(doctor, "sys", types.SimpleNamespace(platform="win32"))
    monkeypatch.setattr(os, "environ", dict.fromkeys(["LOCALAPPDATA", "PATH", "ROCM_WHEELS_WORK"], str(tmp_path)))
    assert doctor.run(argparse.Namespace(disk_gib=0)) == 1
    verdicts = [line.partition(":")[0] for line in capsys.readouterr().out.splitlines()]
    assert verdicts == ["ok    work folder", "FAIL  compiler", "FAIL  git", "FAIL  ccache"]


def test_output_in_a_code_page_escapes_the_letters_that_it_lacks(tmp_path):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252", "ROCM_WHEELS_CACHE": str(tmp_path / "\u0141")}
    command = [sys.executable, REPOSITORY / "drivers/launch.py", "rocm_wheels.cli.main", "clean"]
    assert rb"\u0141 does not exist" in subprocess.check_output(command, env=environment)
