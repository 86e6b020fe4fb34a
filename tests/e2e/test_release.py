"""The example's matrix, from its declaration to pip. The release workflow's own steps plan, audit and publish it."""

import collections
import json
import re
import shlex
import shutil

import pytest

from rocm_wheels.compiling.record import read_record
from tests.support.bazel import EXAMPLE, NO_IMPORT_CHECK, Bazel, fresh_cache
from tests.support.index import serve_index, tiny_release
from tests.support.installers import install
from tests.support.s3 import s3_server
from tests.support.workflow import COMMIT, Runner

RELEASE = f"{EXAMPLE}:release"
FAMILIES = {"gfx1151": "gfx1151", "gfx94X-dcgpu": "gfx942"}
TAGS = [f"cp{python}-cp{python}-manylinux_2_24_x86_64" for python in (311, 313)]
PLAN = {"CHANNEL": "nightly", "RELEASE": RELEASE, "STACK": "debian"}


@pytest.fixture(scope="module")
def bazel(checkout, tmp_path_factory):
    """The shared server, with a compile cache that starts empty."""
    rc = checkout.workspace / ".bazelrc"
    before = rc.read_bytes()
    yield Bazel(checkout.workspace, checkout.bazelw, fresh_cache(tmp_path_factory.mktemp("release") / "cache"))
    rc.write_bytes(before)


def runner_for(bazel, folder, *flags, environment=()):
    bazelw, _, *flags = map(shlex.quote, map(str, bazel.command("", *flags)))
    bazelisk = f'#!/bin/bash\nexec {bazelw} "$1" {" ".join(flags)} "${{@:2}}"'
    return Runner(folder, bazel.workspace, {"bazelisk": bazelisk}, environment)


@pytest.fixture(scope="module", autouse=True)
def s3(tmp_path_factory):
    """It takes no writes in its first seconds, so it starts before the build."""
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(scope="module")
def released(bazel, tmp_path_factory):
    """Returns the workflow's builds, a folder with their wheels, and the compiles that made them."""
    runner = runner_for(bazel, tmp_path_factory.mktemp("plan"))
    runner.run("plan", "flags", **PLAN)
    runner.run("plan", "matrix", SYSTEMS="linux windows", **PLAN)
    runner.run("build", "linux", TARGET=RELEASE)
    builds = json.loads(runner.outputs()["builds"])
    for build in builds:
        shutil.copytree(bazel.workspace / build["folder"], runner.temp / "wheels" / build["family"])
    calls = [call for record in bazel.cache.glob("builds/*/compiles.jsonl") for call in read_record(record)]
    return builds, runner.temp / "wheels", calls


def version_of(bazel):
    date = re.search(r"config:date=(\d{8})", (bazel.workspace / ".bazelrc").read_text())[1]
    return f"1.0.0.dev{date}+rocm7.2.4"


def test_two_families_by_two_pythons_do_each_device_compile_once(bazel, released):
    _, wheels, calls = released
    names = sorted(str(wheel.relative_to(wheels)) for wheel in wheels.glob("*/*"))
    assert names == [f"{family}/hip_extension-{version_of(bazel)}-{tags}.whl" for family in FAMILIES for tags in TAGS]

    results = collections.defaultdict(list)
    for call in calls:
        if call.kind == "hip":
            results[call.source, call.target].append(call.result)
    sources = {source for source, _ in results}
    assert len(sources) == len(list(bazel.workspace.glob("examples/hip_extension/src/*.hip")))
    for source in sources:
        assert [sorted(results[source, target]) for target in FAMILIES.values()] == [["hit", "miss"]] * 2
        assert sorted(results[source, ""]) == ["hit", "hit", "hit", "miss"]
    assert bazel.copies(RELEASE)["hip_extension.source.tar"] == 1


def test_a_job_for_one_family_has_the_steps_of_the_whole_and_another_stamp_compiles_nothing(bazel, released):
    build = released[0][0]
    assert "1 total action" in bazel.run("build", build["target"]).stderr
    stamp = ["--//config:channel=dev", "--//config:date=2027-01-31", "--//config:version_suffix=+Lab"]
    assert "compiles:" not in bazel.run("build", build["target"], NO_IMPORT_CHECK, *stamp).stderr
    names = [wheel.name for wheel in bazel.wheels(build["folder"].removeprefix("bazel-bin/"))]
    assert names == [f"hip_extension-1.0.0.dev0+20270131.git{COMMIT[:8]}.lab-{tags}.whl" for tags in TAGS]


def test_pip_and_uv_install_the_right_wheel_from_a_folder_and_from_s3(bazel, s3, released, tmp_path):
    builds, wheels, _ = released
    runner = runner_for(bazel, tmp_path, environment=s3.environment)
    shutil.copytree(wheels, runner.temp / "wheels")
    for build in builds:
        runner.run("audit", "audit", FAMILY=build["family"], GFX=build["gfx"])
    runner.run("publish", "publish", PUBLISH_TO=f"s3://{s3.bucket}/v2")
    runner.run("audit", "audit", FAMILY=builds[0]["family"], GFX=builds[1]["gfx"], fails=True)
    folder = tmp_path / "my index"
    bazel.run("run", "//:publish", "--", "--per-family", f"--to={folder}", wheels)

    # Each installer meets each index, and each cell of the matrix is asked for by both.
    cells = [(family, python) for family in FAMILIES for python in ("3.11", "3.13")]
    indexes = [folder.as_uri(), f"{s3.website}/v2"]
    for installer, order in [("pip", indexes * 2), ("uv", indexes[::-1] * 2)]:
        for (family, python), index in zip(cells, order, strict=True):
            site = tmp_path / f"{installer}-{family}-{python}"
            options = [f"--index-url={index}/{family}/", f"--python-version={python}", "--only-binary=:all:"]
            assert install(installer, site, *options, "hip-extension") == {"hip_extension": version_of(bazel)}
            (library,) = site.glob("hip_extension/_native*.so")
            assert f".cpython-{python.replace('.', '')}-" in library.name
            assert set(re.findall(rb"amdhsa--(gfx\w+)", library.read_bytes())) == {FAMILIES[family].encode()}


def test_pytorchs_matrix_follows_the_stack_and_needs_no_lock(bazel, tmp_path):
    def listed(stack, systems, fails=False):
        rc.write_text(before)
        values = PLAN | {"RELEASE": "//wheels:release", "STACK": stack}
        runner.run("plan", "flags", **values)
        error = runner.run("plan", "matrix", SYSTEMS=systems, fails=fails, **values).stderr
        return error if fails else {name: json.loads(value) for name, value in runner.outputs().items()}

    runner, rc = runner_for(bazel, tmp_path), bazel.workspace / ".bazelrc"
    before = rc.read_text()
    try:
        matrix = listed("therock", "Linux, Windows")
        assert [len(matrix[name]) for name in ("builds", "windows_builds", "cells")] == [7 + 5, 5, (7 + 5) * 3]
        assert matrix["windows_builds"][-1] == {
            "family": "gfx90a",
            "folder": "bazel-bin/wheels/release/gfx90a",
            "gfx": "gfx90a",
            "pythons": ["3.11", "3.13", "3.14"],
            "system": "windows",
            "target": "//wheels:release.gfx90a",
        }
        assert {cell["gfx"] for cell in matrix["cells"] if cell["family"] == "gfx94X-dcgpu"} == {"gfx942"}
        cells = listed("debian", "linux windows")["cells"]
        assert {(cell["system"], cell["python"]) for cell in cells} == {("linux", "3.11"), ("linux", "3.13")}
        assert "//wheels:release has nothing for windows on the stack debian" in listed("debian", "windows", fails=True)
    finally:
        rc.write_text(before)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--platforms=//rules_rocm/private/windows:x86_64", "release has nothing for this system"),
        ("--//config:develop", "skips checks that a release needs"),
    ],
)
def test_refused_releases(bazel, flag, message):
    assert message in bazel.run("build", RELEASE, flag, fails=True).stderr


def test_an_sdks_release_is_locked_for_the_run(bazel, tmp_path):
    lock = bazel.workspace / "third_party/therock/lock.json"
    with serve_index([file for it in ("7.12.0", "7.13.0") for file in tiny_release(tmp_path / it, it)]) as index:
        runner = runner_for(bazel, tmp_path, f"--run_under=env ROCM_WHEELS_CACHE={tmp_path}/kept")
        try:
            runner.run("plan", "lock", ROCM_VERSION="7.12.0", ROCM_WHEELS_INDEX=index.url)
            assert json.loads(lock.read_text())["sdk"]["version"] == "7.12.0"
        finally:
            lock.unlink(missing_ok=True)
