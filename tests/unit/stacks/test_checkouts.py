"""What is taken from a developer's checkout."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.stacks.checkouts.copying import copy_checked
from rocm_wheels.stacks.checkouts.main import manifest
from rocm_wheels.stacks.checkouts.manifest import write_manifest
from tests.stand_ins.aotriton import aotriton_tree
from tests.support.files import REPOSITORY, write_tree
from tests.support.git import commit_all


def taken(checkout, name="vision"):
    """Returns the facts, and each file's text or target in a copy."""
    scratch = Path(tempfile.mkdtemp(dir=checkout.parent))
    known = manifest(checkout, name, listed := scratch / "manifest.json", checkout.with_name("memory.json"))
    members = {}
    for file, value in json.loads(listed.read_text()).items():
        copy_checked(checkout / file, copy := scratch / "copy" / file, value)
        members[file] = str(copy.readlink()) if copy.is_symlink() else copy.read_bytes().decode()
    return known["tree"] | known["history"], members


def probe(checkout):
    history = write_manifest(checkout, listed := checkout.with_name("listed.json"), checkout.with_name("memory.json"))
    return history["commit"], listed.read_text()


def state(folder):
    return {path: (path.lstat().st_mtime_ns, path.lstat().st_ctime_ns) for path in folder.rglob("*")}


def test_a_git_checkout_gives_its_edits_and_submodules_but_not_what_git_ignores(tmp_path):
    top = write_tree(tmp_path / "top", {".gitignore": "build/\n*.o\n", "version.txt": "1\n", "gone": "", "sub/a": "a"})
    (top / "torchvision").mkdir()
    commit_all(top / "sub")
    commit = commit_all(top)
    assert taken(top)[0]["description"] == f"source: the checkout top, at {commit}, without local changes"

    write_tree(top, {"build/CMakeCache.txt": "", "new file é": "n", "sub/a": "edited", "version.txt": "\ufeff2\r\n"})
    (top / "gone").unlink()
    before = state(top)
    facts, members = taken(top)
    assert sorted(members) == [".gitignore", "new file é", "sub/a", "version.txt"]
    assert members["sub/a"] == "edited"
    assert (facts["commit"], facts["version"], facts["kind"]) == (commit, "2", "upstream")
    assert facts["description"].endswith(", with local changes")
    assert probe(top) == probe(top)
    assert state(top) == before


def test_the_probe_follows_each_kind_of_change_and_no_ignored_one(tmp_path):
    top = write_tree(tmp_path / "top", {".gitignore": "*.o\n", "objects/a.o": "", "old/a": "1"})
    commit_all(top)
    digests = [probe(top)]
    write_tree(top, {"objects/b.o": ""})
    assert probe(top) == digests[0]
    for change in [
        lambda: write_tree(top, {"objects/new.cpp": ""}),
        lambda: commit_all(top),
        lambda: (top / "old/a").chmod(0o755),
        lambda: write_tree(top, {"old/a": "2"}),
        lambda: shutil.rmtree(top / "old"),
    ]:
        change()
        digests.append(probe(top))
    assert len(set(digests)) == len(digests)


def test_inner_links_are_kept_and_outer_ones_followed(tmp_path):
    top = write_tree(tmp_path / "top", {"version.txt": "1", "torchvision/__pycache__/a.pyc": ""})
    write_tree(tmp_path, {"library/b": "b"})
    links = {"in": "version.txt", "out": "../library", "bazel-bin": "../library", "up": "..", "dangling": "/absent"}
    for name, target in (links | {"loop": "loop"}).items():
        (top / name).symlink_to(target)
    assert taken(top)[1] == {"in": "version.txt", "loop": "loop", "out/b": "b", "version.txt": "1"}


def test_outside_git_an_editors_own_files_are_left_out(tmp_path):
    sources = dict.fromkeys(["version.txt", "torchvision/a.swp", "torchvision/a~b#", "torchvision/.swift"], "1")
    scratch = dict.fromkeys([".version.txt.swp", "version.txt~", "torchvision/#a.py#", "torchvision/.#a.py"], "")
    assert taken(write_tree(tmp_path / "top", sources | scratch))[1] == sources


def test_debians_tree_is_known_by_its_packaging(tmp_path):
    top = write_tree(
        tmp_path / "top", {"version.txt": "2.6.0a0", "debian/patches/series": "", "torch/a": "", "src/torchaudio/a": ""}
    )
    assert [taken(top, name)[0]["kind"] for name in ("pytorch", "audio")] == ["debian", "upstream"]


def test_an_aotriton_that_needs_flydsl_is_marked(tmp_path):
    assert "obstacle" not in taken(write_tree(tmp_path / "old", aotriton_tree("0.13b")), "aotriton")[0]
    assert "FlyDSL" in taken(write_tree(tmp_path / "new", aotriton_tree("0.14.2b")), "aotriton")[0]["obstacle"]


@pytest.mark.parametrize(
    ("files", "missing"),
    [
        ({".gitmodules": "\tpath = 0\r\npath = torch\npath = left/behind"}, "0,"),
        ({"third_party/fbgemm/.gitmodules": "path = ../../1"}, "third_party/fbgemm/../../1,"),
        ({".gitmodules": "".join(f"path={number}\n" for number in range(8))}, "0, 1, 2, 3, 4 and 3 more,"),
    ],
)
def test_missing_submodules_are_refused(tmp_path, files, missing):
    top = write_tree(tmp_path / "top", {"version.txt": "2.14.0", "torch/a": "", **files})
    for number in range(8):
        (top / str(number)).mkdir()
    with pytest.raises(UserError, match=f"submodules {missing}.*git submodule update --init --recursive"):
        taken(top, "pytorch")


@pytest.mark.parametrize(
    ("requirement", "needs"),
    [
        ("Typing_Extensions", ["typing-extensions"]),
        ("a>=77.0.0,<82", ["a < 82", "a >= 77.0.0"]),
        ("a~=1.4.2", ["a >= 1.4.2", "a < 1.5"]),
        ("a==2.*", ["a >= 2", "a < 3"]),
        ("a>1,!=1.5,<2rc1", ["a <= 2", "a >= 1"]),
        ("a>=1!2", ["a"]),
        ("a<1; os_name == 'nt'", []),
        ("cmake<4", []),
    ],
)
def test_a_trees_needs_are_read_as_limits_on_numbers(tmp_path, requirement, needs):
    pyproject = f'[build-system]\nrequires = ["{requirement}"]\n[project]\nrequires-python = ">=3.11"'
    files = {"CMakeLists.txt": '"Clang-20 or newer is required to compile PyTorch"', "pyproject.toml": pyproject}
    top = write_tree(tmp_path / "top", {"version.txt": "2.14.0", "torch/a": "", **files})
    assert taken(top, "pytorch")[0]["needs"] == [*needs, "Python >= 3.11", "Clang >= 20"]


def test_another_projects_tree_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"CMakeLists\.txt is missing or states no version.*checkout of aotriton"):
        taken(write_tree(tmp_path / "top", {"version.txt": "1", "torchvision/a": ""}), "aotriton")
    with pytest.raises(UserError, match="has no folder torchaudio"):
        taken(tmp_path / "top", "audio")


@pytest.mark.parametrize(
    ("typed", "passed"),
    [
        (["--override_repository=vision=my vision"], ["--repo_env=ROCM_WHEELS_SOURCE_VISION={0}/my vision"]),
        (["--override_repository", "@apex=~/my vision"], ["--repo_env=ROCM_WHEELS_SOURCE_APEX={0}/my vision"]),
        (["--override_repository=triton=%workspace%"], ["--repo_env=ROCM_WHEELS_SOURCE_TRITON={0}"]),
        (["--override_repository=pytorch="], ["--repo_env=ROCM_WHEELS_SOURCE_PYTORCH="]),
        (["--override_repository=other=$(id)", "", "--", "--override_repository=vision=x"], None),
    ],
)
def test_the_wrapper_turns_the_flag_into_a_variable(tmp_path, typed, passed):
    write_tree(tmp_path, {"my vision/a": "", "MODULE.bazel": "", "bazel": '#!/bin/sh\nprintf "%s\\n" "$@"'})
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "BAZEL_REAL": str(tmp_path / "bazel")}
    output = subprocess.check_output([REPOSITORY / "tools/bazel", "build", *typed], cwd=tmp_path, env=environment)
    assert output.decode().splitlines() == ["build", *(word.format(tmp_path) for word in passed or typed)]
