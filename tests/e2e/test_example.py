"""The example, built by the real Bazel with the real compiler."""

import hashlib
import os
import re
import signal
import subprocess

import pytest

from tests.support.bazel import EXAMPLE, GFX942, NO_IMPORT_CHECK, bazel_in, copy_repository, fresh_cache
from tests.support.finishing import members_of
from tests.support.machine_code import kernel_count, machine_code
from tests.support.publishing import publish
from tests.support.servers import webdav_cache
from tests.support.thorough import thorough

OUTPUT = "examples/hip_extension/hip_extension"
WHEEL = "hip_extension-1.0.0-cp313-cp313-manylinux_2_24_x86_64.whl"


def digests(wheels):
    return {wheel.name: hashlib.sha256(wheel.read_bytes()).hexdigest() for wheel in wheels}


def test_the_wheel_holds_the_kernels_and_imports(checkout):
    checkout.run("build", EXAMPLE, GFX942)
    assert [wheel.name for wheel in checkout.wheels(OUTPUT)] == [WHEEL]
    report = (checkout.workspace / f"bazel-bin/{OUTPUT}.audit.txt").read_text()
    assert re.search(
        r" gfx942\n +hip_extension/_native.cpython-313-x86_64-linux-gnu.so +\d+ \(.*\)\n +sound\n$", report
    )

    imports = (checkout.workspace / f"bazel-bin/{OUTPUT}.imports.txt").read_text()
    assert imports == f"installed: {WHEEL}\nlinked: 1 files\nimported: hip_extension\n"

    (checkout.workspace / "try it.py").write_text("import hip_extension, sys\nprint(hip_extension.relu([]), sys.argv)")
    result = checkout.run("run", f"{EXAMPLE}:hip_extension.python", GFX942, "--", "try it.py", "--help", "a b")
    assert result.stdout == "[] ['try it.py', '--help', 'a b']\n"
    assert (
        checkout.run("run", f"{EXAMPLE}:hip_extension.python", GFX942, "--", "-c", "exit(7)", fails=True).returncode
        == 7
    )


def test_ctrl_c_reaches_python_with_the_hosts_bubblewrap(checkout):
    script = "import time\ntry: print('ready', flush=True); time.sleep(600)\nfinally: time.sleep(0.3); print('saved')"
    flags = (GFX942, "--//config:isolation=host-bubblewrap")
    command = checkout.command("run", f"{EXAMPLE}:hip_extension.python", *flags, "--", "-c", script)
    with subprocess.Popen(command, cwd=checkout.workspace, stdout=subprocess.PIPE, start_new_session=True) as python:
        assert python.stdout.readline() == b"ready\n"
        os.killpg(python.pid, signal.SIGINT)
        assert python.stdout.read() == b"saved\n"


def test_spelling_jobs_and_the_environment_change_no_action(checkout):
    """Only the GPUs that the flag names decide what is built, however the list is written."""
    checkout.run("build", EXAMPLE, GFX942)
    environment = {"ROCM_WHEELS_JOBS": "1", "PYTORCH_ROCM_ARCH": "gfx1100", "GPU_TARGETS": "gfx1100"}
    for spelling in ("GFX942,,gfx942;", "AMD Instinct MI300X", "gfx94X-dcgpu"):
        log = checkout.run("build", EXAMPLE, f"--//config:gfx={spelling}", env=environment).stderr
        assert "1 total action" in log
    assert "gfx94X-dcgpu stands for gfx942" in log


@thorough
def test_split_and_ordinary_compiles_give_the_same_machine_code(checkout):
    def build(*flags):
        log = checkout.run("build", EXAMPLE, "--//config:gfx=gfx942,gfx1100", NO_IMPORT_CHECK, *flags).stderr
        (wheel,) = checkout.wheels(OUTPUT)
        return "not split, 5 of them" in log, machine_code(wheel)

    is_ordinary, ordinary = build("--no//config:split_compiles")
    assert is_ordinary and build() == (False, ordinary)
    assert kernel_count(ordinary["gfx942"]) == kernel_count(ordinary["gfx1100"]) > 0
    assert ordinary["gfx942"] != ordinary["gfx1100"]


def test_an_edit_recompiles_only_what_it_touches(checkout):
    checkout.run("build", EXAMPLE, GFX942)
    with (checkout.workspace / "drivers/rocm_wheels/wheel/audit/coverage.py").open("a") as file:
        file.write("# An edit.\n")
    assert "compiles:" not in checkout.run("build", EXAMPLE, GFX942).stderr
    with (checkout.workspace / "examples/hip_extension/src/relu.hip").open("a") as file:
        file.write("int edited;\n")
    log = checkout.run("build", EXAMPLE, GFX942).stderr
    assert "HIP compiles: 5 (hits 4, misses 1, uncacheable 0); C and C++ compiles: 1 (hits 1," in log


def test_a_python_edit_runs_no_build_and_the_development_mode_compiles_one_file(checkout, tmp_path):
    def edit(name, line, *flags):
        with (checkout.workspace / "examples/hip_extension" / name).open("a") as file:
            file.write(line)
        log = checkout.run("build", EXAMPLE, GFX942, "--subcommands", *flags).stderr
        return sorted(re.findall(r"--step=[\w.]+\.(\w+)", log)), log

    def python(script):
        return checkout.run("run", f"{EXAMPLE}:hip_extension.python", GFX942, "--", "-c", f"import os; {script}").stdout

    checkout.run("build", EXAMPLE, GFX942)
    python("os.mkdir(os.path.expanduser('~/saved'))")
    assert edit("hip_extension/__init__.py", "EDITED = 1\n")[0] == [
        "check_and_report",
        "finish_and_report",
        "substitute_placeholders",
    ]
    edited = digests(checkout.wheels(OUTPUT))
    assert "saved" in python("print(os.listdir(os.path.expanduser('~')))")
    assert "compiles:" in checkout.run("build", EXAMPLE, GFX942, "--//config:placeholders=false").stderr
    assert digests(checkout.wheels(OUTPUT)) == edited

    develop = "--//config:develop"
    checkout.run("build", EXAMPLE, GFX942, develop)
    assert edit("hip_extension/__init__.py", "EDITED = 2\n", develop)[0] == [
        "finish_and_report",
        "substitute_placeholders",
    ]
    log = edit("src/square.hip", "int edited_again;\n", develop)[1]
    assert "HIP compiles: 1 (hits 0, misses 1, uncacheable 0); C and C++ compiles: 0" in log
    assert members_of(*checkout.wheels(OUTPUT))["hip_extension/__init__.py"].endswith(b"EDITED = 2\n")
    refusal = publish(tmp_path / "site", *checkout.wheels(OUTPUT), status=1).err
    assert "was built with --//config:develop" in refusal


def test_edits_and_runs_of_python_do_not_pile_up_installs(checkout):
    counts = []
    for number in range(3):
        with (checkout.workspace / "examples/hip_extension/hip_extension/__init__.py").open("a") as file:
            file.write(f"RUN = {number}\n")
        checkout.run("run", f"{EXAMPLE}:hip_extension.python", GFX942, NO_IMPORT_CHECK, "--", "-c", "")
        counts.append(len(list(checkout.cache.glob("environments/**/hip_extension/__init__.py"))))
    assert 0 < counts[-1] == counts[-2]


def test_a_second_clone_gets_the_wheel_from_the_remote_cache_and_after_an_edit_its_compiles(checkout, tmp_path):
    with webdav_cache(tmp_path / "server") as url:
        remote = (EXAMPLE, GFX942, f"--remote_cache={url}")
        checkout.run("clean")
        checkout.run("build", *remote, "--config=ci")
        assert not list((tmp_path / "server/data").iterdir())
        checkout.run("clean")
        checkout.run("build", *remote, "--config=ci-write")

        clone = copy_repository(tmp_path / "another place/clone", source=checkout.workspace)
        with bazel_in(clone, tmp_path / "unused-cache") as second:
            settings = {"ROCM_WHEELS_JOBS": "7", "ROCM_WHEELS_SHARED_CACHE": f"{url}/another"}
            log = second.run("build", *remote, "--config=ci", env=settings).stderr
            assert "6 remote cache hit" in log
            assert digests(second.wheels(OUTPUT)) == digests(checkout.wheels(OUTPUT)) != {}
            # With no root unpacked, no compiler can have run.
            assert not second.cache.exists()

            fresh_cache(second.cache)
            with (clone / "examples/hip_extension/pyproject.toml").open("a") as file:
                file.write("# An edit.\n")
            log = second.run("build", *remote, "--config=ci", NO_IMPORT_CHECK).stderr
            assert "HIP compiles: 5 (hits 5, misses 0, uncacheable 0); C and C++ compiles: 1 (hits 1," in log
            assert f"shared compile cache {url} (read only): hits 11, uploads 0, failures 0" in log


def test_after_fetch_a_build_needs_no_network(checkout):
    checkout.run("clean", "--expunge")
    checkout.run("fetch", EXAMPLE, GFX942)
    checkout.run("shutdown")
    bazelw, *arguments = checkout.command("build", EXAMPLE, GFX942)
    offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", bazelw, "--batch", *arguments]
    subprocess.run(offline, cwd=checkout.workspace, check=True)
    assert [wheel.name for wheel in checkout.wheels(OUTPUT)] == [WHEEL]


@pytest.mark.parametrize("command", ["doctor", "lock", "progress"])
def test_each_command_runs_on_the_locked_python(checkout, command):
    assert f"usage: rocm-wheels {command}" in checkout.run("run", "--", f"//:{command}", "--help").stdout
