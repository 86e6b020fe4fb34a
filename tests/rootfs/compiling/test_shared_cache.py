"""Machines that share their compiles through nginx. Each has a cache folder of its own."""

import dataclasses
import itertools
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.compiling.remote_cache.compiles import URL_VARIABLE, WRITE_VARIABLE, shared_compiles
from tests.support.bazel import fresh_cache
from tests.support.files import change_in_place, write_tree
from tests.support.projects import HIPCC, KERNEL, Builder, Shell
from tests.support.servers import nginx_cache, wait_until

EACH_CACHE = pytest.mark.parametrize("cache", ["ccache", "sccache"])
FILES = {f"{name}.c": f"int {name};" for name in "abcdef"}
SCRIPT = f"{HIPCC}; env -i $CC -c a.c; cp *.o out"


@pytest.fixture
def nginx(tmp_path):
    with nginx_cache(tmp_path / "nginx") as server:
        yield server


@pytest.fixture
def machine(tmp_path, rootfs_request, checkout, nginx):
    numbers = itertools.count()

    def new(cache="ccache", *, writes=True, url=nginx.url):
        (folder := tmp_path / f"machine-{next(numbers)}").mkdir()
        environment = {URL_VARIABLE: url, WRITE_VARIABLE: str(writes)}
        host = Host(fresh_cache(folder / "cache"), jobs=2, environment=environment)
        return Builder(folder, rootfs_request, host).using(cache, checkout)

    return new


def results(built):
    return [call.result for call in built.calls]


def objects(built, names=("kernel.o", "a.o")):
    return [built.read(name) for name in names]


@EACH_CACHE
def test_a_second_machine_hits_every_compile_and_ccache_keeps_it(machine, nginx, capsys, cache):
    first = machine(cache).build(SCRIPT, FILES)
    assert results(first) == ["miss", "miss"]
    assert f"//:tiny: shared compile cache {nginx.url}: hits 0, uploads 3, failures 0\n" in capsys.readouterr().err

    stored, reader = nginx.stored(), machine(cache, writes=False)
    second = reader.build(f"{SCRIPT}; cc -c b.c", FILES)
    assert (results(second), objects(second)) == (["hit", "hit", "miss"], objects(first))
    assert "(read only): hits 3, uploads 0, failures 0\n" in capsys.readouterr().err
    assert nginx.stored() == stored

    if cache == "ccache":
        reader.host = dataclasses.replace(reader.host, environment={})
        assert results(reader.build(SCRIPT, FILES)) == ["hit", "hit"]


def test_a_warm_machine_fills_an_empty_server_and_a_sealed_build_does_not(machine, nginx):
    warm = machine(url="off")
    warm.build(SCRIPT, FILES)
    warm.host = dataclasses.replace(warm.host, environment=machine().host.environment)
    warm.build(SCRIPT, FILES, compile_cache="off")
    assert nginx.stored() == {}
    assert results(warm.build(SCRIPT, FILES)) == results(machine().build(SCRIPT, FILES)) == ["hit", "hit"]


def test_the_build_gets_a_socket_and_neither_the_login_nor_a_network(machine, nginx, capsys):
    builder = machine(url=nginx.url.replace("//", "//me:hunter2@"))
    port = nginx.url.rpartition(":")[2]
    script = f"cc -c a.c; env; cat /proc/1/cmdline; echo >/dev/tcp/127.0.0.1/{port} || exit 7"
    with pytest.raises(UserError, match="Connection refused") as caught:
        builder.build(script, FILES)
    printed = capsys.readouterr().err
    assert "uploads 1," in printed
    workspace = builder.workspace()
    kept = [file.read_bytes() for file in workspace.folder.rglob("*") if file.is_file() and not file.is_symlink()]
    for text in (*kept, printed.encode(), str(caught.value).encode()):
        assert b"hunter2" not in text
        assert b"bWU6aHVudGVyMg" not in text
    assert subprocess.call([workspace.shell, "-c", "cc -c b.c"]) == 0


@EACH_CACHE
def test_a_server_that_is_killed_in_mid_build_costs_only_the_sharing(machine, nginx, capsys, cache):
    script = (
        "cc -c a.c; touch waiting; until [ -e go ]; do sleep 0.05; done; for f in ?.c; do cc -c $f; done; cp *.o out"
    )
    builder = machine(cache)
    with ThreadPoolExecutor() as pool:
        building = pool.submit(builder.build, script, FILES)
        wait_until(lambda: any(builder.host.builds.glob("*/work/src/waiting")) or building.done())
        nginx.process.kill()
        nginx.process.wait()
        (builder.workspace().source / "go").touch()
    assert results(building.result()) == ["miss", "hit", *["miss"] * 5]
    assert capsys.readouterr().err.count("warning: the shared compile cache kept failing") == 1
    names = [name.replace(".c", ".o") for name in FILES]
    assert objects(building.result(), names) == objects(
        builder.build(script, FILES | {"go": ""}, compile_cache="off"), names
    )


def test_entries_under_each_others_keys_are_compiled_anew_and_mended(machine, nginx, capsys):
    first = machine().build(SCRIPT, FILES)
    for kind in ("ac", "cas"):
        stored = {file: content for file, content in nginx.stored().items() if file.parent.name == kind}
        contents = list(stored.values())
        for file, content in zip(stored, contents[1:] + contents[:1], strict=True):
            file.write_bytes(content)
        built = machine().build(SCRIPT, FILES)
        assert (results(built), objects(built)) == (["miss", "miss"], objects(first))
        assert "a damaged entry" in capsys.readouterr().err
    assert results(machine().build(SCRIPT, FILES)) == ["hit", "hit"]


def test_two_builds_at_once_leave_a_cache_that_serves_a_third(machine):
    with ThreadPoolExecutor() as pool:
        one, other = pool.map(lambda builder: builder.build(SCRIPT, FILES), [machine(), machine()])
    third = machine().build(SCRIPT, FILES)
    assert results(third) == ["hit", "hit"]
    assert objects(one) == objects(other) == objects(third)


def test_each_change_to_the_toolchain_misses_remotely_too(machine):
    """Every compile runs on a new machine, so a hit can come only from the server."""
    source = f'#if __HIP_DEVICE_COMPILE__\n#include "device.h"\n#endif\n{KERNEL}'

    def results_elsewhere(script=HIPCC, header="enum { D = 1 };", **options):
        shell = Shell(builder := machine())
        write_tree(shell.work, {"kernel.hip": source, "device.h": header})
        for file in shell.work.iterdir():
            os.utime(file, (1000, 1000))
        with shared_compiles(builder.host, "ccache", builder.folder / "relay", label="test") as shared:
            shell.sandbox = shared.enter(shell.sandbox)
            return shell.results(script, **options)

    assert results_elsewhere() == ["miss"]
    assert results_elsewhere(header="enum { D = 2 };") == ["miss"]
    assert results_elsewhere(f"HIPCC_COMPILE_FLAGS_APPEND=-DV=3 {HIPCC}") == ["miss"]
    shell = Shell(machine())
    sdk, rootfs = shell.builder.rootfs.sdk, shell.sandbox.rootfs.with_name(f"copy-{os.getpid()}")
    subprocess.run(["cp", "-al", shell.sandbox.rootfs, rootfs], check=True)
    try:
        assert results_elsewhere(rootfs=rootfs) == ["hit"]
        for file in (f"{sdk.device_libs}/asanrtl.bc", f"{sdk.llvm_bin}/lld", f"{sdk.llvm_bin}/clang"):
            change_in_place(rootfs / file.lstrip("/"))
            assert results_elsewhere(rootfs=rootfs) == ["miss"], file
    finally:
        subprocess.run(["rm", "-rf", rootfs], check=True)
