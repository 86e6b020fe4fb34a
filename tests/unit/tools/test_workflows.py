"""The workflows' guards, and the steps that need no Bazel. tests/e2e/test_release.py runs the others."""

import json
import os
import re

import pytest

from tests.support.files import REPOSITORY, write_tree, write_wheel
from tests.support.gpu_files import wheel
from tests.support.workflow import WORKFLOWS, Runner

JOBS = {f"{file} {name}": job for file, workflow in WORKFLOWS.items() for name, job in workflow["jobs"].items()}
STEPS = [step for job in JOBS.values() for step in job["steps"]]
SETTINGS = {"CHANNEL": "dev", "RELEASE": "//wheels:release", "STACK": "therock"}


def test_no_expression_is_in_shell_text_and_every_action_is_pinned():
    assert {"${{" in step["run"] for step in STEPS if "run" in step} == {False}
    assert {bool(re.search(r"@[0-9a-f]{40}$", step["uses"])) for step in STEPS if "uses" in step} == {True}


def test_there_is_no_stored_key_and_only_publishing_gets_a_token():
    assert "secrets" not in json.dumps(WORKFLOWS)
    assert [workflow["permissions"] for workflow in WORKFLOWS.values()] == [{"contents": "read"}] * 2
    assert [name for name, job in JOBS.items() if "permissions" in job] == ["release publish"]


def test_the_manual_lists_every_variable():
    used = set(re.findall(r"vars\.(\w+)", json.dumps(WORKFLOWS)))
    manual = (REPOSITORY / "docs/guides/releasing.md").read_text()
    assert used == set(re.findall(r"^\| `(ROCM_WHEELS_\w+)`", manual, re.M))


@pytest.mark.parametrize("name", ["CHANNEL", "RELEASE", "REMOTE_CACHE", "ROCM_VERSION", "STACK"])
@pytest.mark.parametrize("tail", ["$(touch ran)", "\nbuild --keep_going", " --keep_going", '"&'])
def test_an_input_that_is_more_than_a_value_is_refused(tmp_path, name, tail):
    values = SETTINGS | {"REMOTE_CACHE": "http://127.0.0.1/cache", "ROCM_VERSION": "7.13.0a20260131"}
    runner = Runner(tmp_path, write_tree(tmp_path / "workspace", {".bazelrc": "# No line end"}))
    error = runner.run("plan", "flags", fails=True, **values | {name: values[name] + tail}).stderr
    assert re.fullmatch(rf"error: \w*{name} is .*\. Give .*\n", error, re.I)
    assert {file.name: file.read_text() for file in runner.workspace.iterdir()} == {".bazelrc": "# No line end"}
    runner.run("plan", "flags", **values)
    lines = (runner.workspace / ".bazelrc").read_text().splitlines()
    assert (lines[0], lines[-1].split()[1]) == ("# No line end", "--remote_cache=http://127.0.0.1/cache")


def test_a_repository_with_no_smoke_test_learns_so_before_it_builds(tmp_path):
    runner = Runner(tmp_path, write_tree(tmp_path / "workspace", {"try it.py": ""}))
    runner.run("plan", "script", SMOKE_TEST="try it.py")
    assert "has no absent.py. Name" in runner.run("plan", "script", fails=True, SMOKE_TEST="absent.py").stderr


def test_the_smoke_test_gets_this_pythons_wheels_and_what_they_require(tmp_path):
    script = "import sys, any_python, native, kernels_gfx90a, kernels_gfx942\nprint(native.BUILT, sys.argv[1:])"
    index = tmp_path / "index"
    environment = {"PIP_CONFIG_FILE": os.devnull, "PIP_FIND_LINKS": str(index), "PIP_NO_INDEX": "1"}
    runner = Runner(tmp_path, write_tree(tmp_path / "workspace", {"try it.py": script}), environment=environment)
    wheels = runner.temp / "wheels/gfx90a"

    def write(folder, name, tags, text="", requires=()):
        folder.mkdir(parents=True, exist_ok=True)
        write_wheel(folder, name, {f"{name}.py": text}, "1.0", requires, tags)

    write(wheels, "any_python", "py3-none-any", requires=["rocm"])
    write(wheels, "native", "cp313-none-any", "BUILT = 'here'")
    write(wheels, "native", "cp311-cp311-linux_x86_64")
    write(wheels, "older_only", "cp311-cp311-linux_x86_64")
    write(index, "native", "cp313-cp313-linux_x86_64", "BUILT = 'elsewhere'")
    metadata = "Metadata-Version: 2.1\nName: rocm\nVersion: 1.0\n"
    for gfx in ("gfx90a", "gfx942"):
        write(index, f"kernels_{gfx}", "py3-none-any")
        metadata += f"Provides-Extra: device-{gfx}\nRequires-Dist: kernels_{gfx}; extra == 'device-{gfx}'\n"
    wheel(index, {"rocm_sdk.py": "", "{info}/METADATA": metadata}, "rocm", tag="py3-none-any")
    values = {"FAMILY": "gfx90a", "GPU_RUNNER": "mi210", "PYTHON": "3.13", "SMOKE_TEST": "try it.py"}
    run = runner.run("smoke", "smoke", GFX="gfx90a:sramecc+:xnack-,gfx942:xnack+", **values)
    assert run.stdout.endswith("\nhere ['--gpu']\n")
