"""What is removed from the cache folder, by `clean` and by builds themselves."""

import errno
import os
import subprocess
import sys
import time

import pytest

from rocm_wheels.base.cache_folder import keep_latest, trim_daily, use
from rocm_wheels.base.errors import report_failures
from rocm_wheels.base.files import created_once
from rocm_wheels.building.workspace import open_workspace
from tests.support.audits import rocm_wheels
from tests.support.files import REPOSITORY, write_tree

# As a `.python` target does, it becomes another program after it has taken its locks.
USER = """
import os, pathlib, sys
from rocm_wheels.base.cache_folder import use
use(pathlib.Path(sys.argv[1]))
os.execvp("sh", ["sh", "-c", "echo; read line"])
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCM_WHEELS_CACHE", str(tmp_path))
    return tmp_path


def place(cache, name):
    """Returns a path of the form that the rules make. The short name is readable in its hexadecimal digits."""
    part, word = name.split("/")
    digits = word.encode().hex()
    names = {"roots": f"{digits:0>32}", "builds": f"{word}-0123abcd", "actions": f"cas/{digits:0>64}"}
    return cache / part / names.get(part, word)


def fill(cache, ages):
    for name, days in ages.items():
        entry = place(cache, name)
        file = entry if name.startswith("actions/") else entry / "file"
        write_tree(file.parent, {file.name: name.ljust(100_000)})
        if name.startswith("builds/"):
            entry.with_name(f"{entry.name}.lock").touch()
        for path in (file, entry):
            os.utime(path, (time.time() - days * 24 * 3600 - 60,) * 2)


def left(cache):
    return sorted(file.read_text().strip() for file in (*cache.glob("*/*/file"), *cache.glob("actions/cas/*")))


def test_it_shows_each_part_and_removes_nothing(cache):
    fill(cache, {"packages/a": 3, "packages/b": 9, "ccache/0": 0})
    (cache / "roots/r").mkdir(parents=True)
    os.link(cache / "packages/a/file", cache / "roots/r/file")
    rows = {line.split()[0]: line.split()[1:] for line in rocm_wheels("clean").out.splitlines()}
    assert rows["packages"][1:5] == ["kB", "3", "days", "ago"]
    assert 200 <= float(rows["packages"][0]) < 300 <= float(rows["all"][0]) < 400
    assert rows["roots"][:3] == ["0", "B", "today"]
    assert len(left(cache)) == 4


def test_freeing_spares_compiles_and_whatever_is_running(cache):
    fill(cache, dict.fromkeys(["roots/used", "roots/idle", "builds/failed", "actions/cas", "ccache/0"], 0))
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY / "drivers")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, "-c", USER, place(cache, "roots/used")], env=environment, **pipes) as user,
        open_workspace(cache / "builds", "//:running", cache / "out") as running,
    ):
        user.stdout.readline()
        assert "left 2 that are in use" in rocm_wheels("clean", "--free").out
        assert (left(cache), running.source.is_dir()) == (["ccache/0", "roots/used"], True)
    rocm_wheels("clean", "--free")
    assert left(cache) == ["ccache/0"]


def test_what_is_old_goes_on_request_and_after_a_month_by_itself(cache):
    fill(cache, {"roots/new": 2, "roots/week": 8, "roots/month": 31, "actions/ac": 31, "actions/cas": 2})
    trim_daily(cache)
    assert left(cache) == ["actions/cas", "roots/new", "roots/week"]
    rocm_wheels("clean", "--free", "--older-than=7")
    assert left(cache) == ["actions/cas", "roots/new"]
    assert "together with --free" in rocm_wheels("clean", "--older-than=7").err


def test_nothing_is_removed_that_the_rules_did_not_make(cache):
    own = ["downloads/thesis.pdf", "scratch/project/a.c", "builds/nightly-20260101/a", "actions/a.yml", "other/a"]
    write_tree(cache, dict.fromkeys(own, ""))
    (link := cache / "scratch" / ("0" * 16)).symlink_to(cache / "other")
    for path in list(cache.rglob("*")):
        os.utime(path, (0, 0), follow_symlinks=False)
    trim_daily(cache)
    assert "Removed 0 entries" in rocm_wheels("clean", "--free").out
    assert [name for name in own if (cache / name).exists()] == own
    assert link.is_symlink()


def test_twenty_installs_of_one_target_leave_two(cache):
    fill(cache, {"environments/other-0": 9})
    for number in range(20):
        with created_once(install := cache / f"environments/target-{number}") as partial:
            write_tree(partial, {"file": f"environments/target-{number}"})
        os.utime(install, (number, number))
        keep_latest(install, prefix="target", others=1)
    assert left(cache) == ["environments/other-0", "environments/target-18", "environments/target-19"]
    use(cache / "environments/target-18")
    keep_latest(install, prefix="target", others=0)
    assert (len(left(cache)), len(list(cache.glob("environments/*.lock")))) == (3, 2)


def test_a_full_disk_is_named(capsys):
    def write():
        raise OSError(errno.ENOSPC, "No space left on device", "/big/cache/file")

    assert report_failures(write) == 1
    assert "the disk of /big/cache/file is full. `rocm-wheels clean`" in capsys.readouterr().err
