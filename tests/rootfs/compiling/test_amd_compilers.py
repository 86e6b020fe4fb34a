"""On AMD's SDK, host code goes to GCC, and every route to clang is cached once."""

import dataclasses

import pytest

from tests.support.files import write_tree
from tests.support.projects import CMAKE, CMAKE_FIND_HIP, CMAKE_HIP_LANGUAGE, HIPCC, LAUNCHING_HIPCC, Shell

AGAIN = "ninja -C build -t clean; ninja -C build"
BY_FULL_PATH = "set(CMAKE_HIP_COMPILER /opt/rocm/llvm/bin/clang++)"
ONLY_GCC = "#ifdef __clang__\n#error not GCC\n#endif\nint x;"


@pytest.mark.parametrize(
    ("cache", "cmake_lists"),
    [
        ("ccache", CMAKE_HIP_LANGUAGE),
        ("sccache", BY_FULL_PATH + CMAKE_HIP_LANGUAGE),
        ("ccache", CMAKE_FIND_HIP.replace("/usr/", "/opt/rocm/")),
    ],
    ids=["wrapper", "full-path", "find-hip"],
)
def test_cmake_sends_each_compile_through_the_cache_once(amd_builder, checkout, cache, cmake_lists):
    files = {"host.cpp": ONLY_GCC, "CMakeLists.txt": f"cmake_minimum_required(VERSION 3.21)\n{cmake_lists}"}
    built = amd_builder.using(cache, checkout).build(f"{CMAKE}; {AGAIN}", files)
    assert built.results("hip") == built.results("host") == ["miss", "hit"]


def test_sccache_caches_gcc_under_werror(amd_builder, checkout):
    shell = Shell(amd_builder.using("sccache", checkout))
    write_tree(shell.work, {"a.c": ONLY_GCC})
    assert shell.results("for n in 1 2; do cc -Wall -Werror -MMD -c a.c; done") == ["miss", "hit"]


def test_a_hipcc_that_knows_the_launcher_is_given_the_real_clang(amd_builder):
    shell = Shell(amd_builder)
    write_tree(shell.work, {"rocm/bin/hipcc": LAUNCHING_HIPCC})
    sdk = dataclasses.replace(amd_builder.rootfs.sdk, rocm_path="/build/rocm")
    look = "echo $(command -v hipcc) $HIP_CLANG_PATH >seen"
    assert shell.results(f"{HIPCC}; {HIPCC}; {look}", sdk=sdk) == ["miss", "hit"]
    assert (shell.work / "seen").read_text().split() == ["/build/rocm/bin/hipcc", sdk.llvm_bin]


def test_other_names_of_a_compiler_and_a_projects_own_launcher_are_counted_once(amd_builder):
    shell = Shell(amd_builder)
    write_tree(shell.work, {"a.c": "int x;"})
    compilers = ["amdclang", "ccache amdclang", "ccache /opt/rocm/bin/amdclang", "gcc", "ccache /tools/bin/gcc", "cc"]
    script = "; ".join(f"{compiler} -c a.c" for compiler in compilers)
    assert shell.results(f"{script}; ccache --version") == ["miss", "hit", "hit"] * 2


def test_gcc_has_a_fingerprint_of_its_own_and_gets_no_precompiled_header_of_clangs(amd_builder):
    shell = Shell(amd_builder)
    sdk = amd_builder.rootfs.sdk
    sdk = dataclasses.replace(sdk, gcc_files=[*sdk.gcc_files, "/build/part"])
    options = {"sdk": sdk, "header_rules": [{"objects": "host", "includes": ["vector"], "harmless_macros": []}]}
    for part, expected in (("1", ["miss", "miss"]), ("2", ["miss", "hit"])):
        write_tree(shell.work, {"host.cpp": ONLY_GCC, "part": part})
        assert shell.results(f"c++ -c host.cpp -o host.o; {HIPCC}", **options) == expected
    assert not (shell.work / "precompiled").exists()
