"""Each compile cache is used, is counted, and never changes a result."""

import dataclasses
import os
import signal
import subprocess
import sys

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.records import to_json
from rocm_wheels.compiling.launcher.settings import HeaderRule
from rocm_wheels.compiling.report import describe_build
from tests.support.files import REPOSITORY, change_in_place, write_tree
from tests.support.projects import CMAKE, CMAKE_FIND_HIP, CMAKE_HIP_LANGUAGE, HIPCC, KERNEL, Shell
from tests.support.servers import wait_until

ONE_CACHE = pytest.mark.parametrize("builder", ["ccache"], indirect=True)


@pytest.fixture(params=["ccache", "sccache"])
def builder(builder, checkout, request):
    return builder.using(request.param, checkout)


@pytest.fixture
def shell(builder):
    return Shell(builder)


@pytest.mark.parametrize(
    ("script", "cmake_lists"),
    [
        (f"{HIPCC}; $CXX -c host.cpp", ""),
        # As PyTorch's extension builder writes them.
        ("$ROCM_HOME/bin/hipcc -nogpuinc -c $PWD/kernel.hip -o k.o; c++ -MMD -MF h.d -c $PWD/host.cpp -o h.o", ""),
        (CMAKE, CMAKE_HIP_LANGUAGE),
        (CMAKE, CMAKE_FIND_HIP),
        (CMAKE.replace("-Bbuild", "-Bbuild -DCMAKE_{CXX,HIP}_COMPILER_LAUNCHER=$CACHE"), CMAKE_HIP_LANGUAGE),
    ],
    ids=["hipcc", "extension-builder", "hip-language", "find-hip", "own-launcher"],
)
def test_every_route_hits_the_second_time_with_hip_counted_apart(builder, capsys, script, cmake_lists):
    files = {"host.cpp": "int x;", "CMakeLists.txt": f"cmake_minimum_required(VERSION 3.21)\n{cmake_lists}"}
    script = f"CACHE={builder.compile_cache}; {script}"
    first = builder.build(script, files)
    assert (first.results("hip"), first.results("host")) == (["miss"], ["miss"])
    builder.host = dataclasses.replace(builder.host, jobs=1)
    builder.build(script, files)
    assert capsys.readouterr().err.splitlines()[-1] == (
        "//:tiny: HIP compiles: 1 (hits 1, misses 0, uncacheable 0); "
        "C and C++ compiles: 1 (hits 1, misses 0, uncacheable 0)"
    )


def test_uncacheable_and_slow_compiles_are_counted(builder, shell):
    slow_clang = f'#!/bin/sh\n/usr/bin/sleep 1.1\nexec {builder.rootfs.sdk.llvm_bin}/clang "$@"\n'
    write_tree(shell.work, {"a.c": "int main() {}", "slow/clang": slow_clang})
    assert shell.results("cc a.c -o program") == ["uncacheable"]
    report = describe_build("//:a", shell.calls, started=0, set_up=0, finished=0, expect_hip=False)
    assert "not cached, 1 of them: not one source with -c" in report
    assert shell.results("cc -c a.c", cached=False) == ["uncacheable"]
    slow = dataclasses.replace(builder.rootfs.sdk, llvm_bin="/build/slow")
    assert shell.results("cc -MD -c a.c; cc -MD -c a.c", sdk=slow) == ["miss", "hit"]


@pytest.mark.parametrize("flags", ["-Xarch_host -DV={}", "-Xarch_device -DV={}", "-Xarch_gfx942 -DV={}", "@flags"])
def test_the_cache_neither_drops_nor_overlooks_a_flag(shell, flags):
    objects = set()
    for value in (1, 2):
        write_tree(shell.work, {"flags": f"-Xarch_host -DV={value}"})
        script = f"clang++ --offload-arch=gfx942 -nogpuinc {flags.format(value)} -c kernel.hip"
        _, _, uncached = shell.run(script, cached=False)
        assert shell.run(script) == (0, ["miss"], uncached)
        assert shell.run(script) == (0, ["hit"], uncached)
        objects.add(uncached)
    assert len(objects) == 2


def test_an_option_for_llvm_is_not_taken_for_the_output(shell):
    script = f"{HIPCC} -mllvm -openmp-opt-disable"
    assert shell.run(script) == (0, ["miss"], shell.run(script, cached=False)[2])


def test_an_invalid_option_after_xarch_fails_with_the_cache_too(shell):
    script = f"{HIPCC} -Xarch_host -ffp-model=none"
    assert shell.run(script)[0] == shell.run(script, cached=False)[0] != 0


@ONE_CACHE
@pytest.mark.parametrize("flag", ["--offload-arch=native", "--offload-arch=gfx942,native", "-march=native"])
def test_flags_that_depend_on_the_host_are_refused(builder, flag):
    with pytest.raises(UserError, match=f"{flag} would let this machine decide"):
        builder.build(f"clang++ -nogpuinc {flag} -c kernel.hip")


@ONE_CACHE
@pytest.mark.parametrize("compile_it", ["cc -MD -std=c23 -c a.c", "hipcc -nogpuinc -x hip -c a.c"])
@pytest.mark.parametrize(
    ("source", "before", "after"),
    [
        ('#if __has_include("new.h")\nint found;\n#endif', {}, {"new.h": ""}),
        ("#include <v.h>", {"two/v.h": "int two;"}, {"one/v.h": "int one;"}),
        ('char data[] = {\n#embed "data"\n};', {"data": "A"}, {"data": "B"}),
    ],
    ids=["has-include", "shadowed", "embed"],
)
def test_files_that_a_compile_never_opened_as_headers_count_too(builder, compile_it, source, before, after):
    script = f"{compile_it} -Ione -Itwo; cc -MD -c unrelated.c"
    files = {"a.c": source, "unrelated.c": "int x;", **before}
    builder.build(script, files)
    assert [call.result for call in builder.build(script, files | after).calls] == ["miss", "hit"]


def test_the_source_date_is_in_the_key_of_files_that_use_it(builder):
    for epoch, year in (("315532800", b"1980"), ("1700000000", b"2023")):
        built = builder.build("cc -c a.c -o out/a.o", {"a.c": "char d[] = __DATE__;"}, env={"SOURCE_DATE_EPOCH": epoch})
        assert year in built.read("a.o")


def test_the_key_follows_the_content_of_the_toolchain_and_not_its_place(builder, shell):
    sdk = builder.rootfs.sdk
    write_tree(shell.work, {"a.c": "int x;"})
    script = f"{HIPCC}; cc -c a.c"
    assert shell.results(script) == ["miss", "miss"]
    # Beside the original, so that hard links are possible.
    rootfs = shell.sandbox.rootfs.with_name(f"copy-{os.getpid()}")
    subprocess.run(["cp", "-al", shell.sandbox.rootfs, rootfs], check=True)
    try:
        assert shell.results(script, rootfs=rootfs) == ["hit", "hit"]
        for file, host_result in [
            (f"{sdk.device_libs}/asanrtl.bc", "hit"),
            (f"{sdk.llvm_bin}/lld", "hit"),
            (f"{sdk.llvm_bin}/clang", "miss"),
            (sdk.host_compiler_files[-1], "miss"),
        ]:
            change_in_place(next(rootfs.glob(file.lstrip("/"))))
            assert shell.results(script, rootfs=rootfs) == ["miss", host_result], file
    finally:
        subprocess.run(["rm", "-rf", rootfs], check=True)


def test_the_key_covers_hipccs_environment_and_a_projects_own_bitcode(builder, shell):
    assert shell.results(f"{HIPCC}; HIPCC_COMPILE_FLAGS_APPEND=-DV=3 {HIPCC}") == ["miss", "miss"]
    own = f"HIP_DEVICE_LIB_PATH=$PWD/bitcode {HIPCC}"
    assert shell.results(f"cp -r {builder.rootfs.sdk.device_libs} bitcode; {own}; {own}") == ["miss", "hit"]
    bitcode = shell.work / "bitcode"
    (bitcode / "oclc_finite_only_off.bc").write_bytes((bitcode / "oclc_finite_only_on.bc").read_bytes())
    assert shell.results(own) == ["miss"]


@pytest.mark.parametrize("flags", ["", "-MD -MF kernel.d --offload-compress -Werror"])
def test_a_header_of_the_device_pass_alone_is_in_the_key(shell, flags):
    write_tree(shell.work, {"kernel.hip": f'#if __HIP_DEVICE_COMPILE__\n#include "device.h"\n#endif\n{KERNEL}'})
    outcomes = []
    for value in (1, 1, 2):
        write_tree(shell.work, {"device.h": f"#define V {value}\n"})
        os.utime(shell.work / "device.h", (1000, 1000))
        outcomes.append(shell.run(f"{HIPCC} {flags}"))
    assert [results for _, results, _ in outcomes] == [["miss"], ["hit"], ["miss"]]
    assert outcomes[1][2] != outcomes[2][2]


@pytest.mark.parametrize(
    "command", [f"{HIPCC} --offload-arch=gfx942 --offload-arch=gfx90a:xnack+", "c++ -MD -c a.cpp -o kernel.o"]
)
def test_precompiled_headers_are_used_keyed_and_dropped_where_they_clash(shell, command):
    rules = [HeaderRule(objects=r"kernel\.o$", includes=["common.h"], harmless_macros=[])]
    script = f"rm -rf precompiled; {command} -I/build"

    def write(header, source):
        write_tree(shell.work, {"common.h": f"#pragma once\n{header}\n", "a.cpp": source, "kernel.hip": source})

    # This source compiles only if every pass is given the header.
    write("constexpr int kValue = 1;", "int value = kValue;")
    _, results, first = shell.run(script, header_rules=rules)
    assert first and results == ["miss"]
    assert shell.run(script, header_rules=rules) == (0, ["hit"], first)
    assert not list(shell.work.glob("precompiled/*.pch"))

    write("constexpr int kValue = 2;", "int value = kValue;")
    _, results, second = shell.run(script, header_rules=rules)
    assert second and second != first and results == ["miss"]

    write("constexpr int kValue = 2;", "int kValue = 3;")
    assert shell.run(script, header_rules=rules)[2] == shell.run(script, cached=False)[2] is not False


@ONE_CACHE
def test_a_killed_build_resumes_where_it_stopped(builder):
    files = {f"{name}.c": f"int {name};" for name in "abc"}
    script = "cc -c a.c; hipcc -nogpuinc -c kernel.hip; touch waiting; sleep $PAUSE; cc -c b.c; cc -c c.c"
    request = builder.folder / "request.json"
    request.write_text(to_json(builder.request(script, files, env={"PAUSE": "600"})))
    driver = [
        sys.executable,
        REPOSITORY / "drivers/launch.py",
        "rocm_wheels.cli.step",
        "--step=building.wheel.build_wheel",
    ]
    environment = os.environ | {"ROCM_WHEELS_CACHE": str(builder.host.cache)}
    with subprocess.Popen([*driver, f"--request={request}", f"--output={builder.output}"], env=environment) as process:
        wait_until(lambda: any(builder.host.builds.glob("*/work/src/waiting")) or process.poll() is not None)
        process.send_signal(signal.SIGKILL)
    resumed = builder.build(script, files, env={"PAUSE": "0"})
    assert [call.result for call in resumed.calls] == ["hit", "hit", "miss", "miss"]
