"""A project of many HIP files, built by a real Remote Execution service whose two workers start with empty disks."""

import json
import re
import tarfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import PurePosixPath

import pytest
import zstandard

from rocm_wheels.base.files import remove_tree
from rocm_wheels.compiling.record import read_record
from tests.support.bazel import GFX942, NO_IMPORT_CHECK
from tests.support.cluster import cluster_in
from tests.support.files import write_tree
from tests.support.many_kernels import write_many_kernels
from tests.support.servers import wait_until
from tests.support.thorough import thorough

FILES = 20
TWO_TARGETS = "--//config:gfx=gfx942,gfx1100"
FIRST_SHARDS = ("gfx942-0", "gfx942-1", "host-0", "host-1")


@dataclass
class Outcome:
    log: str
    # Where each action that Bazel asked for ran, by the name of its first output.
    runners: dict
    wheels: dict

    def shards(self):
        return {
            name.removesuffix(".tar"): runner for name, runner in self.runners.items() if re.search(r"-\d+\.tar", name)
        }


class Project:
    def __init__(self, bazel, cluster):
        self.bazel = bazel
        self.cluster = cluster
        self.remote = (*cluster.flags, "--//config:shards=2")
        self.workers = [cluster.add_worker(name) for name in ("one", "two")]

    def build(self, *arguments):
        file = self.cluster.folder / "executed.json"
        log = self.bazel.run("build", *arguments, f"--execution_log_json_file={file}").stderr
        spawns = json.loads("[" + re.sub(r"(?m)^}\s*{", "},{", file.read_text()) + "]")
        runners = {PurePosixPath(spawn["listedOutputs"][0]).name: spawn["runner"] for spawn in spawns}
        wheels = {wheel.name: wheel.read_bytes() for wheel in self.bazel.wheels("kernels/kernels")}
        return Outcome(log, runners, wheels)

    def forget_compiles(self):
        """What a later step finds done must then have come from the shards. Returns how much each worker had."""
        entries = [len(list(worker.cache.glob("ccache/?/?/*"))) for worker in self.workers]
        for worker in self.workers:
            remove_tree(worker.cache / "ccache")
        return entries


@pytest.fixture(scope="module")
def project(checkout, tmp_path_factory):
    package = write_many_kernels(checkout.workspace, files=FILES)
    with cluster_in(tmp_path_factory.mktemp("cluster")) as cluster:
        yield Project(checkout, cluster)
    remove_tree(package)


@pytest.fixture(scope="module")
def first_list(project):
    """Returns the shards' build, the entries that it left in each worker's compile cache, and the rest of the build."""
    shards = project.build("//kernels:kernels.shards", "--output_groups=shards", GFX942, *project.remote)
    return shards, project.forget_compiles(), project.build("//kernels", GFX942, *project.remote)


@pytest.fixture(scope="module")
def second_list(project, first_list):
    """Returns a build from an empty output folder, in which a worker is killed, and the shard that it was at."""

    def at_work(worker):
        return [step for step in worker.steps_in_hand() if "shard" in step.folder.name and read_record(step.record)]

    project.bazel.run("clean")
    project.forget_compiles()
    with ThreadPoolExecutor() as pool:
        build = pool.submit(project.build, "//kernels", TWO_TARGETS, NO_IMPORT_CHECK, *project.remote)
        wait_until(lambda: build.done() or any(map(at_work, project.workers)), seconds=600)
        assert not build.done(), build.result().log
        victim = max(project.workers, key=lambda worker: len(at_work(worker)))
        # On a busy machine, a dying worker may have the time to remove its action's folder.
        interrupted = [step.status() for step in at_work(victim)]
        victim.kill()
        return build.result(), interrupted


def test_both_workers_compile_and_the_build_step_finds_every_pass_done(first_list):
    shards, entries, rest = first_list
    assert f"recorded {FILES + 1} compiles, as {2 * FILES + 1} passes in 4 shards" in shards.log
    assert shards.shards() == dict.fromkeys(FIRST_SHARDS, "remote")
    assert min(entries) >= FILES / 4

    assert set(shards.runners.values()) == set(rest.runners.values()) == {"remote"}
    assert f"4 shards ran {2 * FILES + 1} passes, in this build or an earlier one, and 0 failed" in rest.log
    assert f"HIP compiles: {FILES} (hits {FILES}, misses 0, uncacheable 0); C and C++ compiles: 1 (hits 1," in rest.log
    assert len(rest.wheels) == 1


def test_the_shards_record_gives_a_slow_file_a_shard_of_its_own(project, first_list):
    shards, outputs = "//kernels:kernels.shards", project.bazel.workspace / "bazel-bin/kernels/kernels.shards"
    project.build(shards, "--output_groups=record", GFX942, *project.remote)
    calls = read_record(outputs / "compiles.jsonl")
    assert len(calls) == 2 * FILES + 1
    slow = replace(next(call for call in calls if call.target), result="miss", cpu_seconds=1e6)
    times = "".join(f"{json.dumps(asdict(call))}\n" for call in [*calls, slow])
    write_tree(project.bazel.workspace / "kernels/costs", {"BUILD.bazel": 'exports_files(["times"])', "times": times})

    costs = "--//config:shard_costs=//kernels/costs:times"
    project.build(shards, "--output_groups=configure", costs, GFX942, *project.remote)

    with zstandard.open(outputs / "gfx942-0.sources.tar.zst") as file, tarfile.open(fileobj=file, mode="r|") as tar:
        sources = [f"/build/{name}" for name in tar.getnames() if name.endswith(".hip")]
    # One neighbour stays with it.
    assert slow.source in sources and len(sources) == 2


@thorough
def test_a_second_list_takes_the_first_ones_shards_from_the_remote_cache(second_list):
    built, _ = second_list
    new = dict.fromkeys(("gfx1100-0", "gfx1100-1"), "remote")
    assert built.shards() == dict.fromkeys(FIRST_SHARDS, "remote cache hit") | new
    assert f"HIP compiles: {FILES} (hits {FILES}, misses 0," in built.log


@thorough
def test_a_build_that_loses_a_worker_gives_the_bytes_of_a_local_build(project, second_list):
    built, (interrupted,) = second_list
    assert (interrupted.label[:-1], interrupted.phase) == ("//kernels's shard gfx1100-", "compiling")

    project.bazel.run("clean")
    local = project.build("//kernels", TWO_TARGETS, NO_IMPORT_CHECK)
    assert f"HIP compiles: {FILES} (hits 0, misses {FILES}," in local.log
    assert local.wheels == built.wheels != {}


def test_a_failure_shows_the_error_and_no_path_on_the_worker(project):
    package = write_many_kernels(project.bazel.workspace, name="broken", files=0)
    (package / "project/host.cpp").write_text("int wrong = ;")
    try:
        flags = (GFX942, *project.cluster.flags, "--//config:shards=0")
        log = project.bazel.run("build", "//broken", *flags, fails=True).stderr
    finally:
        remove_tree(package)
    assert "host.cpp:1:13: error: expected expression" in log
    assert "A remote worker keeps no log" in log
    assert "Full log" not in log
