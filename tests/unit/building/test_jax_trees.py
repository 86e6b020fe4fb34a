"""How checkouts of JAX and XLA are told apart, listed and copied, and what build.py is then asked for."""

import dataclasses
import json
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.building.jax import trees
from rocm_wheels.building.jax.lock_file import Bazel, File, JaxLock, read_lock
from rocm_wheels.recipes import jax as recipe
from rocm_wheels.stacks.checkouts import manifest as manifests
from rocm_wheels.stacks.checkouts.main import manifest
from rocm_wheels.stacks.jax_trees import JaxTree, identify_folder
from tests.stand_ins.jax import Archive, jax_tree, rocm_jax_tree
from tests.stand_ins.xla import xla_tree
from tests.support.files import REPOSITORY, write_tree
from tests.support.git import commit_all

ARCHIVE = Archive("https://upstream.invalid/a.tar", "")
TREES = {
    "in-tree": jax_tree("in-tree", ARCHIVE, bazel="6.5.0"),
    "rocm-jax": rocm_jax_tree(ARCHIVE, ARCHIVE, bazel="7.4.1"),
    "current": jax_tree("current", ARCHIVE),
}


@pytest.mark.parametrize(
    "expected",
    [
        JaxTree("in-tree", "0.5.0", "6.5.0"),
        JaxTree("rocm-jax", "0.8.0", "7.4.1"),
        JaxTree("current", "0.11.1", "7.7.1"),
    ],
)
def test_each_generation_is_known_by_its_files_even_as_windows_saves_them(tmp_path, expected):
    saved = {name: "\ufeff" + text.replace("\n", "\r\n") for name, text in TREES[expected.generation].items()}
    assert dataclasses.replace(identify_folder(write_tree(tmp_path, saved)), plugin_numbers={}) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"build/build.py": "--enable_rocm"}, "cannot build jax-rocm-plugin"),
        ({"jax/version.py": ""}, "jax/version.py of .* has no line"),
    ],
)
def test_an_unknown_tree_is_refused(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        identify_folder(write_tree(tmp_path, TREES["current"] | change))


def command_for(tmp_path, generation, rocm="7.2.0", overrides=None, changes=None, wheels=("plugin",)):
    source = write_tree(tmp_path, TREES[generation] | (changes or {}))
    sdk = Sdk(rocm, "/opt/rocm", "/opt/rocm/llvm/bin", "/opt/rocm/bitcode", "/usr/bin/python3", "", [], [])
    gfx = ["gfx90a:xnack+", "gfx942"]
    project = recipe.JaxProject(
        sdk, gfx, "3.11", identify_folder(source), source, "abc", wheels, overrides or {}, "/bazel", "/clang", {}
    )
    plan = recipe.build(project)
    return plan.commands[0], plan


@pytest.mark.parametrize("generation", TREES)
def test_the_targets_and_the_sdk_reach_both_actions_and_repositories(tmp_path, generation):
    """In ROCm/xla#236, the list of GPU targets did not get as far as the compiler."""
    command, _ = command_for(tmp_path, generation)
    for kind in ("action_env", "repo_env"):
        assert f"--bazel_options=--{kind}=TF_ROCM_AMDGPU_TARGETS=gfx90a:xnack+,gfx942" in command
        assert f"--bazel_options=--{kind}=ROCM_PATH=/opt/rocm" in command


@pytest.mark.parametrize(("rocm", "number"), [("6.4.3", "60"), ("7.13.0a20260630", "7"), ("10.0.0", "10")])
def test_the_number_in_the_names_is_the_sdks_major(tmp_path, rocm, number):
    assert f"--rocm_version={number}" in command_for(tmp_path, "rocm-jax", rocm)[0]


def test_the_newest_generation_names_rocm_6_by_its_major_alone(tmp_path):
    assert "--rocm_version=6" in command_for(tmp_path, "current", "6.4.3")[0]


def test_an_older_tree_gets_rocms_rc_file_only_if_its_own_lacks_the_settings(tmp_path):
    write_tree(tmp_path, {"build/rocm/rocm.bazelrc": "common:rocm --define=using_rocm=true"})
    assert not command_for(tmp_path, "in-tree")[1].files
    command, plan = command_for(tmp_path, "in-tree", changes={".bazelrc": "build:rocm_base --a"})
    assert list(plan.files.values()) == ["common:rocm --define=using_rocm=true"]
    assert "--bazel_startup_options=--bazelrc=/build/rocm.bazelrc" in command
    assert not any("--config" in word for word in command)


def test_the_wheels_are_one_call_of_bazel_where_their_targets_are_known(tmp_path):
    wheels = ["jaxlib", "plugin", "pjrt"]
    command, _ = command_for(tmp_path, "current", wheels=wheels)
    assert "--wheels=jax-rocm-pjrt" in command
    assert command[-2:] == [f"--bazel_options=//jaxlib/tools:{name}_wheel" for name in ("jaxlib", "jax_rocm_plugin")]
    script = TREES["current"]["build/build.py"].replace("jax_rocm_plugin_wheel", "jax_rocm{major}_plugin_wheel")
    for generation, changes in (("current", {"build/build.py": script}), ("in-tree", {})):
        command, _ = command_for(tmp_path / generation, generation, changes=changes, wheels=wheels)
        assert "--wheels=jaxlib,jax-rocm-plugin,jax-rocm-pjrt" in command
        assert not any("_wheel" in word and "//" in word for word in command)


def test_a_release_is_built_with_the_named_clang(tmp_path):
    command, plan = command_for(tmp_path, "current")
    configs = [word.rpartition("=")[2] for word in command if "--config=" in word]
    assert configs == ["rocm_release_wheel", "rocm_clang_local"]
    (rc,) = plan.files.values()
    assert "build:rocm_release_wheel --config=rocm_clang_local\n" in rc
    assert "common:rocm_clang_hermetic --config=rocm " in rc


@pytest.mark.parametrize(("generation", "is_module"), [("in-tree", False), ("current", True)])
def test_xla_is_overridden_as_a_module_where_it_is_one(tmp_path, generation, is_module):
    """With bzlmod, --override_repository alone does not replace XLA (ROCm/xla#1149)."""
    command, plan = command_for(tmp_path, generation, overrides={"xla": "/x"})
    flags = ["--override_repository=xla=/x", *["--override_module=xla=/x"] * is_module]
    assert plan.files["overrides.bazelrc"].splitlines() == [f"build {flag}" for flag in flags]
    assert "--bazel_startup_options=--bazelrc=/build/overrides.bazelrc" in command


def take(checkout):
    """Returns the checkout's manifest and history."""
    (probe := checkout.with_name("probe")).mkdir(exist_ok=True)
    answer = manifest(checkout, "xla", probe / "manifest.json", probe / "memory.json")
    return probe / "manifest.json", answer["history"]


def test_only_changed_files_are_read_again_and_the_history_follows(tmp_path, monkeypatch):
    checkout = write_tree(tmp_path / "xla", xla_tree())
    commit = commit_all(checkout)
    (checkout / "bazel-bin").symlink_to(tmp_path)
    first, history = take(checkout)
    names = sorted(json.loads(first.read_text()))
    assert (names, history["commit"], history["dirty"]) == (sorted(xla_tree()), commit, False)

    read = []
    monkeypatch.setattr(manifests, "sha256_of", lambda path: read.append(path.name) or "0")
    status = (file := checkout / "xla/version.h").stat()
    file.write_text(file.read_text().upper())
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert take(checkout)[1]["dirty"]
    assert read == ["version.h"]
    assert take(checkout)[1] == take(checkout)[1]
    commit = commit_all(checkout)
    assert [take(checkout)[1][key] for key in ("commit", "dirty")] == [commit, False]
    assert read == ["version.h"]


def contents(folder):
    return {
        str(path.relative_to(folder)): path.readlink()
        if path.is_symlink()
        else path.is_dir() or (path.read_text(), os.access(path, os.X_OK))
        for path in folder.rglob("*")
    }


# A name is in turn a file, a program, a link and a folder.
NAMES = st.sampled_from(["a", "a/b", "a/b/c", "b", "é b/c"])
STATES = st.dictionaries(NAMES, st.sampled_from(["1", "2", "#!", "-> xla"]), max_size=3)


@given(st.lists(st.tuples(STATES, st.integers(0, 4)), min_size=1, max_size=4))
def test_the_copy_equals_the_checkout_after_any_edits_and_interruptions(tmp_path_factory, steps):
    folder = tmp_path_factory.mktemp("sync")
    checkout, copy = folder / "xla", folder / "copy"
    for number, (state, copies_allowed) in enumerate(steps, 1):
        shutil.rmtree(checkout, ignore_errors=True)
        leaves = {
            name: text for name, text in state.items() if not any(other.startswith(f"{name}/") for other in state)
        }
        write_tree(checkout, {"WORKSPACE": "", "xla/kept": ""} | leaves)
        for name in (name for name, text in leaves.items() if text.startswith("->")):
            (checkout / name).unlink()
            (checkout / name).symlink_to("../" * name.count("/") + "xla")
        allowed = iter(range(99 if number == len(steps) else copies_allowed))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                trees,
                "copy_checked",
                lambda *arguments, copy=trees.copy_checked, allowed=allowed: (next(allowed), copy(*arguments)),
            )
            try:
                trees.sync(take(checkout)[0], copy)
            except StopIteration:
                continue
        assert contents(copy) == contents(checkout)


def test_an_unchanged_file_is_left_alone_and_one_that_changes_meanwhile_is_refused(tmp_path):
    checkout = write_tree(tmp_path / "xla", xla_tree())
    trees.sync(take(checkout)[0], copy := tmp_path / "copy")
    before = (copy / "WORKSPACE").stat()
    write_tree(checkout, {"xla/version.h": "1"})
    listed, _ = take(checkout)
    write_tree(checkout, {"xla/version.h": "2"})
    with pytest.raises(UserError, match=r"version\.h changed after the build began"):
        trees.sync(listed, copy)
    trees.sync(take(checkout)[0], copy)
    assert (copy / "xla/version.h").read_text() == "2"
    assert (copy / "WORKSPACE").stat().st_ctime_ns == before.st_ctime_ns


LOCK = JaxLock(
    pythons=["3.13"],
    bazel=Bazel("7.7.1", "7.7.1", [File("linux-64/bazel.conda", "a" * 64)]),
    downloads=[],
    packages=[],
    stock=[],
)


def test_a_lock_is_read_back_whole(tmp_path):
    assert read_lock(write_tree(tmp_path, {"lock": "\ufeff" + LOCK.text().replace("\n", "\r\n")}) / "lock") == LOCK


def test_a_lock_of_the_first_release_still_opens():
    lock = read_lock(REPOSITORY / "tests/data/jax-lock-format-1.json")
    assert (lock.source.version, lock.source.plugin_numbers, len(lock.downloads)) == ("0.11.0", {}, 1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "format is 2"),
        ('"format": 1,', "", "format is null"),
        ("{", "<<<<<<< HEAD", "is not valid JSON"),
        ('"stock"', '"stocks"', "Did you mean stock"),
        ('"commit": ""', f'"commit": "{"b" * 40}"', 'source.generation is ""'),
        ('"plugin_numbers": {}', '"plugin_numbers": {"a": 7}', "plugin_numbers.a is 7, not a list"),
        ("a" * 64, "../a", "not 64 hexadecimal digits"),
    ],
)
def test_a_damaged_lock_is_refused_with_a_way_out(tmp_path, old, new, message):
    with pytest.raises(UserError, match=f"{message}.*pass --ref"):
        read_lock(write_tree(tmp_path, {"lock": LOCK.text().replace(old, new, 1)}) / "lock")
