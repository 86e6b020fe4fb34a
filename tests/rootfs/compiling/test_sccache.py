"""What sccache adds to test_compile_cache.py, and the environment for use by hand."""

import concurrent.futures
import dataclasses
import json
import subprocess
import sys

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.rootfs import open_rootfs
from tests.support.files import REPOSITORY, write_tree
from tests.support.projects import CMAKE, CMAKE_HIP_LANGUAGE, HIPCC, KERNEL, LAUNCHING_HIPCC, Builder, Shell

EXAMPLE_SOURCES = REPOSITORY / "examples/hip_extension/src"


@pytest.fixture
def shell(builder, checkout):
    return Shell(builder.using("sccache", checkout))


def test_the_examples_hip_code_hits(builder, checkout):
    files = {name: (EXAMPLE_SOURCES / name).read_text() for name in ("relu.hip", "launch.h", "operations.h")}
    files["CMakeLists.txt"] = "cmake_minimum_required(VERSION 3.21)\nproject(tiny HIP)\nadd_library(tiny relu.hip)"
    again = "ninja -C build -t clean; ninja -C build; ninja -C build -t deps >out/deps"
    built = builder.using("sccache", checkout).build(f"{CMAKE}; {again}", files)
    assert built.results("hip") == ["miss", "hit"]
    assert b"hip/hip_runtime.h" in built.read("deps")


def test_host_only_mode_counts_hip_as_uncacheable_and_warns_only_of_none(builder, checkout, capsys):
    builder.using("sccache-host", checkout)
    builder.build(f"{HIPCC}; {HIPCC}; cc -c a.c; cc -c a.c", {"a.c": "int x;"})
    assert capsys.readouterr().err.endswith(
        "//:tiny: HIP compiles: 2 (hits 0, misses 0, uncacheable 2); "
        "C and C++ compiles: 2 (hits 1, misses 1, uncacheable 0)\n"
    )
    builder.build(":")
    assert "warning: no HIP compile" in capsys.readouterr().err


def test_the_server_is_private_and_outlasts_a_projects_idle_limit(shell):
    write_tree(shell.work, {"a.c": "int x;"})
    compile_it = "SCCACHE_IDLE_TIMEOUT=1 SCCACHE_DIR=/build/own cc -c a.c"
    look = "sccache --show-stats --stats-format=json >stats; cat /proc/net/tcp* >tcp"
    script = f"{compile_it}; sleep 1.5; {compile_it}; {look}"
    assert shell.results(script) == ["miss", "hit"]
    report = json.loads((shell.work / "stats").read_text())
    assert [sum(report["stats"][name]["counts"].values()) for name in ("cache_misses", "cache_hits")] == [1, 1]
    assert report["max_cache_size"] == shell.builder.host.compile_cache_gib << 30
    assert any(path.is_file() for path in (shell.builder.host.cache / "sccache").rglob("*"))
    assert not (shell.work / "own").exists()
    assert all("local_address" in line for line in (shell.work / "tcp").read_text().splitlines())


def test_a_server_that_stops_costs_no_count(shell):
    write_tree(shell.work, {"a.c": "int x;"})
    assert shell.results("cc -c a.c; sccache --stop-server; cc -c a.c") == ["miss", "hit"]


def test_two_builds_share_the_cache_at_once(builder, checkout, tmp_path):
    builder.using("sccache", checkout)
    shells = [Shell(Builder(tmp_path / name, builder.rootfs, builder.host)) for name in "ab"]
    script = 'for n in 1 2 3; do echo "int x$n;" >$n.c; cc -c $n.c & done; wait; cat ?.o >kernel.o'
    for shell in shells:
        shell.builder.compile_cache = "sccache"
    with concurrent.futures.ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda shell: shell.run(script), shells)
    assert "uncacheable" not in first[1] + second[1]
    assert shells[0].run(script) == (0, ["hit"] * 3, first[2]) and first[2] == second[2]


def test_line_numbers_dependency_files_and_warnings_survive_a_hit(shell):
    write_tree(shell.work, {"a.c": '#include "a.h"\n#warning mind\nint x;', "a.h": "", "o/keep": ""})
    compile_it = "rm -f o/a.*; cc -g -MD -c a.c -o o/a.o 2>>said; cat o/a.d >>said"
    assert shell.results(f"{compile_it}; {compile_it}; sed -i '3s/^/\\n/' a.c; {compile_it}") == ["miss", "hit", "miss"]
    said = (shell.work / "said").read_text()
    assert (said.count("warning: mind"), said.count("o/a.o: a.c a.h")) == (3, 3)


def test_a_compiler_that_is_killed_after_preprocessing_is_put_down_to_memory(shell):
    clang = f"{shell.builder.rootfs.sdk.llvm_bin}/clang"
    stub = f'#!/bin/sh\ncase " $* " in *" -E "* | *" -shared "*) exec {clang} "$@" ;; esac\n'
    stub += "echo >>/build/runs; kill -KILL $$\n"
    write_tree(shell.work, {"stub/clang": stub, "a.c": "int x;"})
    status, _, _ = shell.run("cc -c a.c", sdk=dataclasses.replace(shell.builder.rootfs.sdk, llvm_bin="/build/stub"))
    assert (status, shell.calls[0].status, (shell.work / "runs").read_text()) == (137, 137, "\n")


@pytest.mark.parametrize(
    ("cache", "message"), [("sccache", "the build environment has no /usr/bin/sccache"), ("scache", "Did you mean")]
)
def test_a_cache_that_is_not_there_is_refused(builder, cache, message):
    with pytest.raises(UserError, match=message):
        builder.build(":", compile_cache=cache)


def cache_env(*arguments, **environment):
    command = [sys.executable, REPOSITORY / "drivers/launch.py", "rocm_wheels.cli.main", "cache-env", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("cache", "statistics"),
    [
        ("sccache", "sccache --show-stats | awk '/^Cache hits +[0-9]/ {print $3}'"),
        ("ccache", "ccache --print-stats | awk '/^(direct|preprocessed)_cache_hit/ {n += $2} END {print n}'"),
    ],
    ids=["sccache", "ccache"],
)
def test_the_printed_environment_gives_hits_with_no_wrapper(builder, checkout, tmp_path, cache, statistics):
    sdk = builder.using("sccache", checkout).rootfs.sdk
    sandbox = open_rootfs(builder.rootfs, builder.host, label="test", work_gib=0)
    work = write_tree(
        tmp_path / "work", {"kernel.hip": KERNEL, "host.cpp": "int x;", "rocm/bin/hipcc": LAUNCHING_HIPCC}
    )
    (programs := tmp_path / "it's here").mkdir()
    for name in ("ccache", "sccache"):
        (programs / name).symlink_to(sandbox.rootfs / "usr/bin" / name)
    printed = cache_env(f"--cache={cache}", "--rocm-path", work / "rocm", PATH=str(programs))
    assert (printed.returncode, printed.stderr) == (0, "")
    write_tree(work, {"CMakeLists.txt": f"cmake_minimum_required(VERSION 3.21)\n{CMAKE_HIP_LANGUAGE}"})
    build = f"ninja -C build -t clean; ninja -C build; rocm/bin/{HIPCC} --offload-arch=gfx942"
    configure = "cmake -GNinja -Bbuild -DCMAKE_HIP_ARCHITECTURES=gfx942"
    script = f'eval "$1"; {configure}; {cache} --zero-stats; {build}; {build}; {statistics} >hits'
    sandbox = sandbox.plus(
        writable={layout.WORK: work},
        read_only={str(programs): sandbox.rootfs / "usr/bin"},
        environment={
            "CXX": f"{sdk.llvm_bin}/clang++",
            "HIPCXX": f"{sdk.llvm_bin}/clang++",
            "HIP_CLANG_PATH": sdk.llvm_bin,
            "HIP_DEVICE_LIB_PATH": sdk.device_libs,
            "SCCACHE_SERVER_UDS": "/tmp/socket",
        },
    )
    subprocess.run(sandbox.command(["bash", "-ec", script, "bash", printed.stdout], layout.WORK), check=True)
    assert int((work / "hits").read_text()) == 3


def test_host_only_mode_prints_no_launcher_for_hip(tmp_path):
    write_tree(tmp_path, {"bin/hipcc": LAUNCHING_HIPCC, "bin/sccache": "#!/bin/sh\n"})
    lines = cache_env("--cache=sccache-host", PATH=str(tmp_path / "bin")).stdout.splitlines()
    assert f"export CMAKE_CXX_COMPILER_LAUNCHER={tmp_path}/bin/sccache" in lines
    assert [line for line in lines if "HIP" in line] == [
        "unset CMAKE_HIP_COMPILER_LAUNCHER",
        "unset HIP_CLANG_LAUNCHER",
    ]


def test_an_older_hipcc_gets_a_note_and_no_launcher(tmp_path):
    write_tree(tmp_path, {"bin/hipcc": "#!/bin/sh\n", "bin/sccache": "#!/bin/sh\n"})
    printed = cache_env(PATH=str(tmp_path / "bin"))
    assert f"export CMAKE_HIP_COMPILER_LAUNCHER={tmp_path}/bin/sccache\n" in printed.stdout
    assert "export SCCACHE_IDLE_TIMEOUT=0\n" in printed.stdout
    assert "unset HIP_CLANG_LAUNCHER\n" in printed.stdout
    assert "stays uncached" in printed.stderr


@pytest.mark.parametrize(
    ("arguments", "folder", "message"),
    [
        (["--cache=ccache"], "bin", "there is no ccache on PATH"),
        (["--rocm-path=absent"], "bin", "--rocm-path is 'absent', which has no bin/hipcc"),
        ([], "bin", "ROCM_PATH is '/absent', which has no bin/hipcc"),
        ([], "$bin", "would misread that path"),
    ],
)
def test_the_command_prints_nothing_to_evaluate_when_something_is_missing(tmp_path, arguments, folder, message):
    write_tree(tmp_path, {f"{folder}/sccache": "#!/bin/sh\n"})
    printed = cache_env(*arguments, PATH=str(tmp_path / folder), ROCM_PATH="/absent")
    assert (printed.returncode, printed.stdout) == (1, "")
    assert message in printed.stderr
