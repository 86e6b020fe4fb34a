"""The rocm-wheels command, and the programs that Bazel's repository rules ask."""

import json
import urllib.parse

import pytest

from rocm_wheels.base.files import sha256_of
from tests.support.files import write_tree
from tests.support.index import serve_index, tiny_release, tiny_wheel
from tests.wine.support.installing import RUNTIME
from tests.wine.support.steps import CHECKOUT, DRIVERS_PYTHON, PROFILE, USER
from tests.wine.support.visual_studio import VARIABLES

LOCK = ("lock", "--stack=therock", "--system=windows")


@pytest.fixture(scope="module")
def release(wine):
    return tiny_release(wine.path(rf"{PROFILE}\AMD"), targets=["gfx1030", "gfx1100"], platform="win_amd64")


def locked_files(lock):
    assert b"\r" not in lock.read_bytes()
    return json.loads(lock.read_bytes())["sdk"]["compiler"]


def test_lock_pins_an_index_and_a_fetch_finds_what_it_kept(wine, steps, release):
    with serve_index(release) as index:
        steps.module("cli.main", *LOCK, f"--index-url={index.url}")
    files = locked_files(steps.folder / "third_party/windows/lock.json")
    assert files
    assert {file["sha256"] for file in files} <= set(map(sha256_of, release))
    request = steps.new_file(".json", json.dumps(files[:1]))
    ((kept,),) = json.loads(steps.module("stacks.locking.fetch", "kept", request, CHECKOUT))
    assert sha256_of(wine.path(kept["shown"])) == files[0]["sha256"]


def test_lock_pins_a_folder_and_says_how_to_fetch_from_it(wine, steps, release):
    printed = steps.module("cli.main", *LOCK, rf"--find-links={PROFILE}\AMD", "--output=out/lock.json")
    place = printed.rpartition("ROCM_WHEELS_INDEX=")[2].strip().strip("'")
    assert urllib.parse.unquote(place).rstrip("/") == "file:///" + rf"{PROFILE}\AMD".replace("\\", "/")
    assert locked_files(steps.folder / "out/lock.json")


def test_lock_names_git_when_a_source_needs_it(steps, release):
    options = [rf"--find-links={PROFILE}\AMD", "--torch-ref=main", "--output=out/sources.json"]
    error = steps.module("cli.main", *LOCK, *options, env={"ROCM_WHEELS_GIT_HOST": r"C:\git"}, status=1)
    assert "there is no git on PATH" in error


def test_doctor_checks_what_a_build_on_windows_needs(wine, steps):
    report = steps.module("cli.main", "doctor", "--disk-gib=99999", status=1)
    for fault in (
        r"work folder: a build needs 99999.0 GiB in C:\rw",
        "compiler: MSVC's environment is not set up",
        "git: ",
        "ccache: ",
    ):
        assert f"FAIL  {fault}" in report
    # Only their presence is checked.
    write_tree(wine.path(r"C:\Present"), {"git.exe": "", "ccache.exe": ""})
    report = steps.module("cli.main", "doctor", "--disk-gib=1", env=VARIABLES | {"PATH": USER["PATH"] + r";C:\Present"})
    assert "ok    compiler: MSVC 14.44.35207" in report


def test_redirected_output_may_have_letters_that_the_code_page_lacks(wine, steps, release):
    """The installed command does not run in Python's UTF-8 mode, as the rules' own do."""
    argv = [rf"{RUNTIME}\Scripts\python.exe", "-B", "-m", "rocm_wheels.cli.main", *LOCK, rf"--find-links={PROFILE}\AMD"]
    printed = wine.run([*argv, rf"--output={PROFILE}\lock.json"], cwd=rf"{CHECKOUT}\drivers", env=USER)
    assert r"\u0141uk\lock.json" in printed


def test_pip_finds_the_wheels_that_bazel_is_to_download(wine, steps, tmp_path):
    wheels = [tiny_wheel(tmp_path, "tool", "1.0", platform=it) for it in ("linux_x86_64", "win_amd64")]
    locked = steps.new_file(".txt", "tool==1.0 " + " ".join(f"--hash=sha256:{sha256_of(it)}" for it in wheels))
    argv = [*DRIVERS_PYTHON, "drivers/rocm_wheels/stacks/find_wheels.py", rf"{RUNTIME}\Lib\site-packages", locked]
    with serve_index(wheels) as index:
        found = wine.run([*argv, "3.12", "wheel", "Windows"], cwd=CHECKOUT, env=USER | {"PIP_INDEX_URL": index.url})
    assert [it["file"] for it in json.loads(found)] == [wheels[1].name]


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("add ./project", 1),
        ("build ./project", 1),
        ("cache-env", 1),
        ("clean", 1),
        ("detect", 1),
        ("init", 1),
        ("lock --stack=debian --mirror=file:///C:/mirror", 1),
        ("reproduce //:wheel", 2),
    ],
)
def test_a_command_for_linux_says_so(steps, command, status):
    assert "runs on Linux only" in steps.module("cli.main", *command.split(), status=status)
