"""`reproduce`, run from an outside module with the real Bazel."""

import hashlib
import re

import pytest

from rocm_wheels.base.files import remove_tree
from rocm_wheels.release.reproducing.bazel import Bazel
from rocm_wheels.release.reproducing.graph import named_rules, read_graph, steps_of_dependencies
from tests.support.bazel import bazel_in, copy_repository, fresh_cache
from tests.support.files import write_tree
from tests.support.projects import KERNEL, LIBRARY, SCRIPT_BACKEND
from tests.support.thorough import thorough

GFX = "--@rules_rocm//config:gfx=gfx942"
WHEEL = """
load("@rules_rocm//rules_rocm:defs.bzl", "rocm_wheel")

package(default_visibility = ["//visibility:public"])

rocm_wheel(name = "wheel", srcs = glob(["*"], exclude = ["BUILD"]), {})
"""
PROBE = """
genrule(name = "probe", outs = ["seen"], cmd = "(umask; date +%Z; echo $$LC_ALL; pwd) >$@", tags = ["no-sandbox"])

filegroup(name = "both", srcs = ["probe", "wheel"])
"""
PROJECTS = {
    "unsound": (
        """
        echo "BUILT = $(date +%s%N)" >out/when.py
        python -c 'import uuid; print("ID =", uuid.uuid4().int)' >out/chance.py
        echo 'SAME = 1' >out/constant.py
        """,
        WHEEL.format("gpu_libraries = [], imports = []") + PROBE,
    ),
    # It repeats only if both builds get the same copy of its dependency.
    "sound": (
        f"{LIBRARY}; python -c 'import chance; print(chance.ID)' >out/copied.txt",
        WHEEL.format('gpu_libraries = ["gpu.so"], imports = [], build_deps = ["//unsound:wheel"]'),
    ),
}


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reproduce")
    rules = copy_repository(folder / "rules_rocm")
    with bazel_in(rules / "examples/outside_module", fresh_cache(folder / "cache"), rules / "bazelw") as bazel:
        for name, (script, build) in PROJECTS.items():
            files = {**SCRIPT_BACKEND, "kernel.hip": KERNEL, "build.sh": script, "BUILD": build}
            write_tree(bazel.workspace / name, files)
        # The second of two builds could take everything from it.
        write_tree(
            bazel.workspace,
            {".bazelrc": f"common --disk_cache={folder}/disk --repo_env=ROCM_WHEELS_CACHE={bazel.cache}"},
        )
        yield bazel
        remove_tree(bazel.cache / "reproduce")


def reproduce(outside, *words, status):
    result = outside.run("run", GFX, "@rules_rocm//:reproduce", "--", *words, GFX, fails=status != 0)
    assert result.returncode == status, result.stderr
    return result


def test_a_sound_wheel_passes_and_its_dependency_is_not_built_again(outside):
    outside.run("build", "//sound:wheel", GFX)
    (wheel,) = outside.wheels("sound/wheel")
    result = reproduce(outside, "//sound:wheel", "--@rules_rocm//config:develop", status=0)
    assert result.stdout.splitlines() == [
        f"{hashlib.sha256(wheel.read_bytes()).hexdigest()}  {wheel.name}",
        "//sound:wheel: the same bytes",
    ]
    assert re.findall(r"^(\S+): HIP compiles: \d+ \((.*?)\)", result.stderr, re.M) == [
        ("//sound:wheel", "hits 0, misses 0, uncacheable 1"),
        ("//sound:wheel", "hits 1, misses 0, uncacheable 0"),
    ]
    assert "kept in" not in result.stderr
    assert not list(outside.cache.glob("reproduce/*"))


def test_the_time_randomness_and_the_varied_conditions_all_show(outside, tmp_path):
    result = reproduce(outside, "//unsound:both", f"--scratch={tmp_path}", status=1)
    assert "when.py" in result.stdout
    assert "chance.py" in result.stdout
    assert "constant.py" not in result.stdout
    assert result.stdout.endswith("//unsound:both: different bytes\n")
    (kept,) = tmp_path.iterdir()
    assert f"kept in {kept}." in result.stderr
    first, second = (file.read_text().splitlines() for file in kept.glob("**/bin/unsound/seen"))
    assert [a == b for a, b in zip(first, second, strict=True)] == [False] * 4
    remove_tree(kept)


@thorough
def test_one_build_is_compared_with_a_given_wheel_and_dependencies_can_be_tested_too(outside, tmp_path):
    outside.run("build", "//sound:wheel", GFX)
    (wheel,) = outside.wheels("sound/wheel")
    options = ("--against", wheel, "--rebuild-deps", "--scratch", tmp_path)
    result = reproduce(outside, *options, "//sound:wheel", status=1)
    assert "copied.txt" in result.stdout
    assert "gpu.so" not in result.stdout
    assert re.findall(r"^(\S+): HIP compiles: \d+ \(hits 0", result.stderr, re.M) == [
        "//unsound:wheel",
        "//sound:wheel",
    ]
    remove_tree(tmp_path)


def test_the_step_that_makes_a_named_file_is_under_test(outside, monkeypatch):
    monkeypatch.chdir(outside.workspace)
    bazel, file = Bazel([str(outside.bazelw)], [GFX]), "//sound:wheel.unaudited.zip"
    reused = steps_of_dependencies(read_graph(bazel, f"deps({file})"), named_rules(bazel, file))
    assert reused == ["//unsound:wheel.build", "//unsound:wheel.prepare"]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("//sound:weel", "no such target '//sound:weel'"),
        ("//sound:build.sh", "builds no file"),
        ("//sound:wheel.python", "Give //sound:wheel."),
    ],
)
def test_a_target_that_cannot_be_checked_is_neither_a_pass_nor_a_difference(outside, target, message):
    assert message in reproduce(outside, target, status=2).stderr
