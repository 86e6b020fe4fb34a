"""A HIP file is compiled once for the host and once for each GPU target, and gives what it would as a whole."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor

import pytest

from rocm_wheels.compiling.record import passes, read_record
from tests.support.files import write_tree
from tests.support.projects import CMAKE, CMAKE_FIND_HIP, CMAKE_HIP_LANGUAGE, KERNEL, Shell

CLANG = "clang++ -nogpuinc -O2 -fPIC"
TWO_TARGETS = "--offload-arch=gfx942 --offload-arch=gfx90a:xnack+:sramecc-"


@pytest.fixture
def shell(builder):
    return Shell(builder)


def outcomes(calls):
    return {call.target or "host": call.result for call in passes(calls) if call.kind == "hip"}


@pytest.mark.parametrize(
    ("cache", "script", "cmake_lists"),
    [
        ("ccache", "hipcc -nogpuinc -c kernel.hip -o kernel.o", ""),
        ("sccache", "hipcc -nogpuinc -c kernel.hip -o kernel.o", ""),
        # As PyTorch's extension builder writes it.
        ("ccache", "hipcc -nogpuinc -c $PWD/kernel.hip -o k.o $(printf ' --offload-arch=%s' ${GPU_ARCHS//;/ })", ""),
        ("ccache", CMAKE, CMAKE_HIP_LANGUAGE),
        ("ccache", CMAKE, CMAKE_FIND_HIP),
    ],
    ids=["hipcc", "sccache", "extension-builder", "hip-language", "find-hip"],
)
def test_a_new_list_compiles_only_its_new_targets(builder, checkout, cache, script, cmake_lists):
    builder.using(cache, checkout)
    files = {"host.cpp": "int x;", "CMakeLists.txt": f"cmake_minimum_required(VERSION 3.21)\n{cmake_lists}"}

    def build(*gfx):
        builder.build(script, files, gfx=gfx)
        return outcomes(read_record(builder.workspace().record))

    assert build("gfx942") == {"host": "miss", "gfx942": "miss"}
    assert build("gfx1100", "gfx942") == {"host": "hit", "gfx942": "hit", "gfx1100": "miss"}


@pytest.mark.parametrize(
    "flags", ["", "--offload-compress -g -Xarch_host -fcf-protection -Xarch_gfx942 -DV=2 -Wall -Werror"]
)
def test_a_library_of_split_compiles_has_the_same_gpu_code_and_symbols(shell, flags):
    write_tree(shell.work, {"other.hip": KERNEL.replace("kernel", "other").replace("host_", "other_"), "no.hip": ""})
    script = f"""
        for name in kernel no other; do {CLANG} {TWO_TARGETS} {flags} -MD -c $name.hip; done
        c++ -shared -z defs kernel.o no.o other.o -lamdhip64 -o gpu.so
        objcopy -O binary -j .hip_fatbin gpu.so bundles
        (nm -D gpu.so | cut -c18-; readelf -n kernel.o | grep -e feature -e property || :; cat *.d) >facts
    """

    def build(split):
        shell.results(script, split=split)
        return [(shell.work / name).read_bytes() for name in ("bundles", "facts")]

    whole = build(split=False)
    assert {call.unsplit for call in passes(shell.calls)} == {"--//config:split_compiles is off"}
    assert build(split=True) == whole
    assert outcomes(shell.calls).keys() == {"host", "gfx942", "gfx90a:sramecc-:xnack+"}
    assert whole[0].count(b"CCOB" if flags else b"__CLANG_OFFLOAD_BUNDLE__") == 2


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (f"{TWO_TARGETS} -fgpu-rdc", "-fgpu-rdc"),
        (f"{TWO_TARGETS} -flto", "-flto"),
        (f"{TWO_TARGETS} -save-temps", "-save-temps"),
        (f"{TWO_TARGETS} --cuda-device-only", "--cuda-device-only"),
        (f"{TWO_TARGETS} -fuse-cuid=none", "-fuse-cuid"),
        (f"{TWO_TARGETS} --target=aarch64-linux-gnu", "no x86-64 Linux object"),
        # The launcher knows nothing of these.
        (f"{TWO_TARGETS} -fstack-usage", "clang's jobs would differ at -stack-usage-file"),
        (f"{TWO_TARGETS} --no-offload-arch=gfx942", "clang's jobs would differ at"),
        ("", "no --offload-arch"),
    ],
)
def test_what_cannot_be_split_is_compiled_as_a_whole(shell, flags, reason):
    script = f"{CLANG} {flags} -c kernel.hip -o kernel.o"
    status, results, compiled = shell.run(script, cached=False)
    assert (status, len(results)) == (0, 1)
    assert [call.unsplit[: len(reason)] for call in shell.calls] == [reason]
    assert compiled == shell.run(script, cached=False, split=False)[2]


@pytest.mark.parametrize("fault", ["#error stop", "#if __HIP_DEVICE_COMPILE__\n#error stop\n#endif"])
def test_an_error_is_shown_once_and_leaves_no_object(shell, capfd, fault):
    write_tree(shell.work, {"kernel.hip": f"{KERNEL}\n{fault}\n"})
    status, _, compiled = shell.run(f"{CLANG} {TWO_TARGETS} -c kernel.hip")
    assert (status, compiled) == (1, False)
    assert capfd.readouterr().err.count("error: stop") == 1


def test_a_flag_that_clang_refuses_is_refused_though_each_pass_would_take_it(shell, capfd):
    assert shell.run(f"{CLANG} {TWO_TARGETS} -Werror -lm -c kernel.hip")[0] == 1
    assert "-lm: 'linker' input unused" in capfd.readouterr().err


def test_another_python_costs_only_the_files_that_include_its_headers(shell):
    def compile_for(python):
        include, folder = f"include/python{python}", f"temp.linux-x86_64-cpython-{python.replace('.', '')}"
        files = {f"{include}/Python.h": f"#define V {python}", "bound.hip": f"#include <Python.h>\n{KERNEL}"}
        write_tree(shell.work, files)
        command = f"{CLANG} --offload-arch=gfx942 -I{include} -isystem {include} -DFOR={python} -MD -c"
        script = f"mkdir {folder}; for f in kernel bound; do {command} $f.hip -o {folder}/$f.o; done"
        return shell.results(script, sdk=dataclasses.replace(shell.builder.rootfs.sdk, python=f"python{python}"))

    assert compile_for("3.11") == ["miss", "miss"]
    assert compile_for("3.13") == ["hit", "miss"]
    assert (
        (shell.work / "temp.linux-x86_64-cpython-313/kernel.d").read_text().startswith("temp.linux-x86_64-cpython-313/")
    )


@pytest.mark.parametrize("keeps_tree", [False, True])
def test_find_hip_lists_headers_only_for_a_tree_that_is_kept(shell, keeps_tree):
    files = {"kernel.hip": f'#include "own.h"\n{KERNEL}', "own.h": "", "host.cpp": ""}
    write_tree(shell.work, files | {"CMakeLists.txt": f"cmake_minimum_required(VERSION 3.21)\n{CMAKE_FIND_HIP}"})
    assert shell.results(f"export ROCM_PATH=/opt/rocm; {CMAKE}", keeps_tree=keeps_tree) == ["miss", "miss"]
    (listed,) = shell.work.glob("build/**/*.depend")
    assert ("/build/own.h" in listed.read_text()) == keeps_tree


def test_builds_at_once_run_each_pass_once(builder, shell):
    other = Shell(type(builder)(builder.folder / "other", builder.rootfs, builder.host))
    with ThreadPoolExecutor() as pool:
        statuses = pool.map(lambda it: it.run(f"{CLANG} {TWO_TARGETS} -c kernel.hip"), (shell, other))
        (first, _, compiled), (second, _, same) = statuses
    assert (first, second, compiled) == (0, 0, same)
    assert sorted(call.result for call in passes(shell.calls + other.calls)) == ["hit"] * 3 + ["miss"] * 3
