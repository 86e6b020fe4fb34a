"""The parts of `reproduce` that need no Bazel."""

import os
import subprocess
import sys

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.cli.commands.reproduce import split_words
from rocm_wheels.release.reproducing.builds import two_conditions
from rocm_wheels.release.reproducing.graph import Rule, check_gives_a_product, steps_of_dependencies
from rocm_wheels.release.reproducing.outputs import compare, files_in
from tests.support.files import REPOSITORY, write_tree, write_wheel


def wheel_rules(name, *deps):
    return {
        name: Rule("finished_wheel", [f"{name}.build", *deps]),
        f"{name}.build": Rule("genrule", [f"{name}.request"], is_step=True),
        f"{name}.request": Rule("build_request", [f"{name}.prepare", *deps]),
        f"{name}.prepare": Rule("genrule", [], is_step=True),
    }


GRAPH = {
    "aotriton": Rule("aotriton_prefix", ["images"]),
    "images": Rule("genrule", [], is_step=True),
    **wheel_rules("torch", "aotriton"),
    **wheel_rules("vision", "torch"),
    "set": Rule("wheel_set", ["torch", "vision"]),
    "alias": Rule("alias", ["vision"]),
    "set.install": Rule("wheel_install", ["set"]),
    "vision.python": Rule("wheel_python", ["alias"]),
    "launchers": Rule("filegroup", ["set.install", "vision.python"]),
    "tool": Rule("genrule", []),
}


@pytest.mark.parametrize("target", ["vision", "alias", "vision.build"])
def test_the_steps_of_other_wheels_are_reused(target):
    assert steps_of_dependencies(GRAPH, [target]) == ["images", "torch.build", "torch.prepare"]


@pytest.mark.parametrize(
    ("target", "right"),
    [("set.install", "set"), ("vision.python", "vision"), ("launchers", "set or vision"), ("tool", "a wheel's target")],
)
def test_a_target_that_gives_no_wheel_is_refused_with_the_one_that_does(target, right):
    with pytest.raises(UserError, match=rf"^{target} gives no wheel or prefix.* Give {right}\.$"):
        check_gives_a_product(GRAPH, [target], target)
    for sound in ("set", "alias", "aotriton", "vision.build"):
        check_gives_a_product(GRAPH, [sound], sound)


def test_every_member_of_a_set_is_under_test():
    assert steps_of_dependencies(GRAPH, ["set"]) == ["images"]


@pytest.mark.parametrize(
    ("words", "target", "flags"),
    [
        (["//a", "--//config:gfx=gfx90a gfx942"], "//a", ["--//config:gfx=gfx90a gfx942"]),
        (["-c", "opt", "--", ":a"], ":a", ["-c", "opt"]),
        (["wheels:torch", "--config", "ci"], "wheels:torch", ["--config", "ci"]),
    ],
)
def test_the_target_may_stand_anywhere_among_the_flags(words, target, flags):
    assert split_words(words) == (target, flags)


@pytest.mark.parametrize("jobs", [1, 2, 64])
def test_the_job_counts_differ_on_any_machine(tmp_path, jobs):
    first, second = two_conditions(Host(tmp_path, jobs), first_cached=False, second_cached=True)
    assert first.jobs == jobs != second.jobs > 0


def test_folders_are_compared_by_names_contents_and_links(tmp_path):
    first = write_tree(tmp_path / "a", {"same": "1", "lib/changed": "1", "old\x1b[2J": ""})
    second = write_tree(tmp_path / "b", {"same": "1", "lib/changed": "22", "new": ""})
    (first / "link").symlink_to("same")
    (second / "link").symlink_to("nowhere")
    same, lines = compare(files_in(first), files_in(second))
    assert not same
    assert [line for line in lines if not line.startswith(("  first:", "  second:"))] == [
        "lib/changed differs",
        "  1 and 2 bytes",
        "link differs",
        "  a link to same, a link to nowhere",
        "only the second has new",
        r"only the first has old\x1b[2J",
    ]


def test_wheels_whose_names_differ_are_explained_all_the_same(tmp_path):
    first, second = (write_wheel(tmp_path, "tiny", {"built.py": day}, f"1.0.dev{day}") for day in "12")
    same, lines = compare(files_in(first), files_in(second))
    assert not same
    assert "built.py" in "\n".join(lines)


def test_a_damaged_wheel_is_still_a_difference(tmp_path):
    wheel = write_wheel(tmp_path, "tiny", {})
    damaged = write_tree(tmp_path / "given", {wheel.name: wheel.read_bytes()[:100]})
    same, lines = compare(files_in(damaged), files_in(wheel))
    assert not same
    assert lines[-1].startswith("  cannot tell where: ")


def test_two_empty_folders_are_no_pass(tmp_path):
    with pytest.raises(UserError, match="nothing to compare"):
        compare(files_in(tmp_path), files_in(tmp_path))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--//config:gfx=gfx942"], "give one target"),
        (["//a", "//b"], "found //a, //b"),
        (["//a"], "no MODULE.bazel in or above"),
        (["//a", "--against=gone.whl"], "there is no gone.whl"),
        (["--warm", "//a", "--@rules_rocm//config:compile_cache=off"], "Leave one out"),
        (["//a", "--bazel='"], "which is no command"),
        (["//a", "--bazel=./none"], "./none"),
        (["//a", "--bazel=echo"], "`echo` does not answer a cquery"),
        (["//a", "--bazel=sh -c 'echo []'"], "does not answer a cquery"),
    ],
)
def test_misuse_is_refused_before_anything_is_built(tmp_path, words, message):
    command = [sys.executable, "-m", "rocm_wheels.cli.main", "reproduce", *words]
    environment = os.environ | {"PYTHONPATH": f"{REPOSITORY}/drivers", "ROCM_WHEELS_CACHE": f"{tmp_path}/cache"}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
    assert not list(tmp_path.iterdir())
