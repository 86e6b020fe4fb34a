"""Headers are precompiled without a list. test_hit_equals_compile.py has the cases in which they must not be."""

import dataclasses
import re

import pytest

from rocm_wheels.compiling.record import passes
from tests.support.files import write_tree
from tests.support.leads import LARGE
from tests.support.machine_code import machine_code
from tests.support.projects import Shell

NAMES = "abc"
COMMON = f"#pragma once\n#warning old header\n{LARGE}template <class T> constexpr T twice(T x) {{ return x + x; }}\n"


def write_sources(shell, suffix, code):
    own = {
        f"src/{name}.h": f'#ifndef {name}_H\n#define {name}_H\n#include "common.h"\nint own();\n#endif'
        for name in NAMES
    }
    sources = {f"src/{name}{suffix}": f'// {name}\n#include "{name}.h"\n{code.replace("NAME", name)}' for name in NAMES}
    write_tree(shell.work, {"src/common.h": COMMON, **own, **sources})


@pytest.mark.parametrize("stack", ["builder", "amd_builder"])
def test_neighbours_share_one_header_and_the_objects_do_not_depend_on_the_order_or_the_cache(request, stack, capfd):
    shell = Shell(request.getfixturevalue(stack))

    def build(names, **options):
        write_sources(shell, ".cpp", "int NAME(int x) { return twice(x) + LIBRARY; }")
        script = "; ".join(f"c++ -g -MD -DLIBRARY={ord(name)} -c /build/src/{name}.cpp" for name in names)
        shell.results(f"rm -rf precompiled; {script}", **options)
        return {file.name: file.read_bytes() for file in shell.work.glob("?.[od]")}

    first = build(NAMES, finds_headers=True)
    assert [call.precompiled for call in shell.calls] == [True] * 3
    assert len(list(shell.work.glob("precompiled/*/*.gch"))) == 1
    assert len(re.findall("warning: .*old header", capfd.readouterr().err)) == 3

    assert build(NAMES[::-1], finds_headers=True, cached=False) == first
    assert build(NAMES, finds_headers=True) == first
    assert [call.result for call in shell.calls] == ["hit"] * 3
    assert not (shell.work / "precompiled").exists()
    assert build("a", cached=False)["a.d"] == first["a.d"]


def test_each_pass_of_a_hip_file_gets_the_runtime_header_and_keeps_its_machine_code(builder):
    shell = Shell(builder)
    kernel = "__global__ void NAME(float* x) { x[threadIdx.x] = twice(sinf(x[0])); }"
    write_sources(shell, ".hip", f"#include <hip/hip_runtime.h>\n{kernel}")
    for name in NAMES:
        write_tree(shell.work, {f"src/{name}.h": '#include "common.h"'})
    codes = []
    for finds_headers in (True, False):
        shell.results(
            "hipcc -O3 -w -c /build/src/a.hip; /usr/bin/python3 -m zipfile -c a.zip a.o", finds_headers=finds_headers
        )
        assert [call.precompiled for call in passes(shell.calls)] == [finds_headers] * 2
        codes.append(machine_code(shell.work / "a.zip"))
    assert codes[0]["gfx942"]
    assert codes[0] == codes[1]


def test_a_device_variable_that_a_header_sets_from_the_host_stays_exported(builder):
    shell = Shell(builder)
    write_sources(shell, ".hip", "__global__ void NAME(float* x) { x[0] = table[1]; }")
    table = "static __constant__ float table[4]; void look_up(void*); inline void upload() { look_up(&table); }"
    write_tree(shell.work, {"src/common.h": f"#pragma once\n#include <hip/hip_runtime.h>\n{LARGE}{table}"})
    shell.results("hipcc -O3 -w -c /build/src/a.hip; /usr/bin/python3 -m zipfile -c a.zip a.o", finds_headers=True)
    found = machine_code(shell.work / "a.zip")
    shell.results("hipcc -O3 -w -c /build/src/a.hip; /usr/bin/python3 -m zipfile -c a.zip a.o")
    assert found == machine_code(shell.work / "a.zip")


def test_the_cxx_librarys_headers_are_precompiled_under_werror_and_a_projects_own_warning_still_fails(builder, capfd):
    shell = Shell(builder)
    write_sources(shell, ".cpp", "int NAME;")
    strict = "c++ -Wall -Werror -c /build/src/a.cpp"
    write_tree(shell.work, {"src/common.h": f"#pragma once\n#include <iostream>\n{LARGE}"})
    shell.results(strict, finds_headers=True)
    assert [call.precompiled for call in shell.calls] == [True]
    assert "warning" not in capfd.readouterr().err
    write_tree(shell.work, {"src/common.h": f"#pragma once\n{LARGE}inline void f() {{ int spare; }}"})
    assert shell.run(strict, finds_headers=True)[0] == 1
    assert "error: unused variable 'spare'" in capfd.readouterr().err


def test_an_error_is_reported_as_without_the_header(builder, capfd):
    shell = Shell(builder)
    write_sources(shell, ".cpp", "int NAME = undeclared;")
    assert shell.run("c++ -w -c /build/src/a.cpp", finds_headers=True)[0] == 1
    assert capfd.readouterr().err.count("src/a.cpp:3:9: error: use of undeclared identifier") == 1


def test_a_compiler_that_is_killed_while_precompiling_fails_the_compile_and_leaves_no_mark(builder):
    shell = Shell(builder)
    write_sources(shell, ".cpp", "int NAME;")
    real = f'exec {builder.rootfs.sdk.llvm_bin}/${{0##*/}} "$@"'
    stub = f'#!/bin/sh\ncase "$*" in *c++-header*) [ -e /build/enough ] || kill -KILL $$ ;; esac\n{real}\n'
    # A compiler outside the toolchain's folders would be a file of the project, and get no precompiled header.
    stubs = write_tree(builder.folder / "stubs", {"clang": stub, "clang++": stub})
    shell.sandbox = shell.sandbox.plus(read_only={"/usr/share/misc": stubs})
    sdk = dataclasses.replace(builder.rootfs.sdk, llvm_bin="/usr/share/misc", host_compiler_files=["/usr/share/misc/*"])
    compile_it = "c++ -w -c /build/src/a.cpp"
    shell.results(f"{compile_it} || touch enough; {compile_it}", sdk=sdk, finds_headers=True)
    assert [(call.status, call.precompiled) for call in shell.calls] == [(137, False), (0, True)]
