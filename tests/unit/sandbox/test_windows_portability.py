"""The code that runs on Windows takes nothing of Linux for granted."""

import subprocess
import sys

from rocm_wheels.base.files import is_locked, locked
from rocm_wheels.base.host import Host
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
