"""Configure, the shards and the build step, each on a machine with an empty compile cache."""

import dataclasses
import itertools
import re
import tarfile
from unittest import mock

import pytest
import zstandard

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.building.sharding import tree
from rocm_wheels.building.sharding.configure import configure
from rocm_wheels.building.sharding.requests import HOST, ConfigureRequest, ShardRequest
from rocm_wheels.building.sharding.shard import compile_shard
from rocm_wheels.building.wheel import build_wheel
from rocm_wheels.building.workspace import Workspace
from rocm_wheels.compiling.record import passes, read_record
from rocm_wheels.compiling.remote_cache.compiles import URL_VARIABLE, WRITE_VARIABLE
from rocm_wheels.compiling.shard_results import shard_record
from tests.support.bazel import fresh_cache
from tests.support.projects import KERNEL, Built
from tests.support.servers import nginx_cache

# A generator that needs an archive and a shared library, FindHIP, and an install that rewrites RUNPATHs.
CMAKE_PROJECT = {
    "CMakeLists.txt": """
cmake_minimum_required(VERSION 3.21)
project(tiny CXX)
set(CMAKE_MODULE_PATH /opt/rocm/lib/cmake/hip)
find_package(HIP MODULE REQUIRED)
set(CMAKE_INSTALL_RPATH "$ORIGIN")
add_library(six STATIC six.cpp)
add_library(seven SHARED seven.cpp)
set_target_properties(seven PROPERTIES VERSION 1.2 SOVERSION 1)
add_executable(generate generate.cpp)
target_link_libraries(generate six seven)
add_custom_command(OUTPUT made.cpp COMMAND generate made.cpp)
set_source_files_properties(kernel.hip PROPERTIES HIP_SOURCE_PROPERTY_FORMAT 1)
hip_add_library(tiny SHARED ${CMAKE_BINARY_DIR}/made.cpp kernel.hip HIPCC_OPTIONS -nogpuinc -fPIC)
target_include_directories(tiny PRIVATE ${CMAKE_BINARY_DIR}/CMakeFiles/../../include)
install(TARGETS tiny generate DESTINATION .)
""",
    "six.cpp": "int six() { return 6; }",
    "seven.cpp": "int seven() { return 7; }",
    "generate.cpp": """#include <stdio.h>
int six(), seven();
int main(int, char** argv) { fprintf(fopen(argv[1], "w"), "#include <table>\\nint made = %d;", six() * seven()); }
""",
    "include/table": '#define PART "part.cpp"\n#include PART',
    "include/part.cpp": "int part;",
}
CMAKE_AND_MORE = "cmake -GNinja -Bbuild --install-prefix $PWD/out; ninja -C build install; cc -c last.c -o out/last.o"
EACH_FILE = 'for file in *.hip; do hipcc -nogpuinc -c $file -o "out/$file.o" $(printf " --offload-arch=%s" $LIST); done'


class Steps:
    def __init__(self, builder):
        self.builder = builder
        self._numbers = itertools.count()

    def machine(self):
        return Host(fresh_cache(self.builder.folder / f"machine-{next(self._numbers)}"), jobs=2)

    def configure(self, request, count=1, jobs=2):
        """Returns the archives by name."""
        (folder := self.builder.folder / f"configured-{next(self._numbers)}").mkdir()
        shards = {kind: [folder / f"{kind}-{n}" for n in range(count)] for kind in (HOST, *request.gfx)}
        host = dataclasses.replace(self.machine(), jobs=jobs)
        configure(ConfigureRequest(request, shards), host, folder / "common")
        return {file.name: file for file in folder.iterdir()}

    def compile(self, archives, host=None):
        results = []
        for name in sorted(archives.keys() - {"common"}):
            results.append(archives[name].with_name(f"{name}.{next(self._numbers)}.tar"))
            request = ShardRequest(name, self.builder.rootfs, archives["common"], archives[name])
            compile_shard(request, host or self.machine(), results[-1])
        return results

    def build(self, request, results):
        host = self.machine()
        build_wheel(dataclasses.replace(request, shards=results), host, output := host.cache / "tiny.zip")
        (status,) = host.builds.glob("*/status.json")
        return Built(output, passes(read_record(Workspace(status.parent).record)))


@pytest.fixture
def steps(builder):
    return Steps(builder)


def outcomes(calls):
    return sorted((call.source.rpartition("/")[2], call.target, call.result) for call in calls)


def test_a_build_that_runs_its_own_generator_finds_every_pass_done(builder, steps, capfd):
    request = builder.request(CMAKE_AND_MORE, CMAKE_PROJECT | {"last.c": "int last;"})
    results = steps.compile(steps.configure(request))
    assert capfd.readouterr().err == "//:tiny: recorded 6 compiles, as 7 passes in 2 shards\n"
    assert [outcomes(shard_record(result)) for result in results] == [
        [("kernel.hip", "gfx942", "miss")],
        [(name, "", "miss") for name in ("generate.cpp", "kernel.hip", "last.c", "made.cpp", "seven.cpp", "six.cpp")],
    ]
    built = steps.build(request, results)
    assert [call.result for call in built.calls] == ["hit"] * 7
    report = capfd.readouterr().err
    assert "2 shards ran 7 passes, in this build or an earlier one, and 0 failed" in report
    assert re.findall(r"(?m)^  all +(\d+) +(\d+) +(\d+)", report) == [("7", "0", "7"), ("7", "7", "0")]
    assert built.gpu_code()["libtiny.so"] == {"gfx942": 1}


def test_a_worker_passes_on_what_it_takes_from_the_shared_cache(builder, steps, tmp_path):
    request = builder.request("hipcc -nogpuinc -c kernel.hip")
    archives = steps.configure(request)
    with nginx_cache(tmp_path / "nginx") as nginx:
        for result in ("miss", "hit"):
            variables = {"ROCM_WHEELS_CACHE": str(steps.machine().cache), URL_VARIABLE: nginx.url, WRITE_VARIABLE: "1"}
            results = steps.compile(archives, Host.on_worker(variables, tmp_path / result))
            assert [call.result for file in results for call in shard_record(file)] == [result] * 2
    assert [call.result for call in steps.build(request, results).calls] == ["hit"] * 2


def test_a_shard_gets_the_same_bytes_unless_its_own_files_change(builder, steps):
    def configured(gfx, jobs=2, **edits):
        files = {f"{name}.hip": '#include "all.h"' for name in "abcd"} | {"all.h": KERNEL, "pkg.py": ""}
        files |= {name.replace("_", "."): text for name, text in edits.items()}
        request = builder.request(EACH_FILE, files, gfx=gfx, env={"LIST": " ".join(gfx)})
        return {name: file.read_bytes() for name, file in steps.configure(request, 3, jobs).items()}

    def changed(other):
        return sorted(name for name in first if first[name] != other[name])

    first = configured(["gfx942"])
    assert sum(map(bool, first.values())) > 3
    assert changed(configured(["gfx1100", "gfx942"], jobs=1, pkg_py="edited = True")) == []
    device, host = changed(configured(["gfx942"], a_hip="int edited;"))
    assert (device, host) == (f"gfx942-{host[-1]}", f"host-{host[-1]}")
    assert changed(configured(["gfx942"], all_h="int edited;")) == ["common"]


def test_shards_get_no_large_generated_folder_that_nothing_names(builder, steps):
    script = """
mkdir -p gen/{by_flag,by_directive,installed,by_macro,empty,gfx942}
touch gen/{by_flag,by_directive,installed}/{1..3}.h gen/by_macro/1.h
cc -Igen -Igen/by_flag -c a.c -o out/a.o
"""
    source = '#include <2.h>\n#include <by_directive/3.h>\n#define NAME "by_macro/1.h"\n#include NAME\n'
    with mock.patch.object(tree, "_MANY_HEADERS", 3):
        archives = steps.configure(builder.request(script, {"a.c": source}, gfx=[]))
    with zstandard.open(archives["common"]) as file, tarfile.open(fileobj=file, mode="r|") as tar:
        sent = {(member.name.split("/")[2], member.isfile()) for member in tar if member.name.startswith("src/gen/")}
    assert {folder for folder, has_file in sent if has_file} == {"by_flag", "by_directive", "by_macro"}
    # A shortcut holds in the build step only if the shard saw the same folders.
    assert {folder for folder, _ in sent} == {"by_flag", "by_directive", "by_macro", "installed", "empty"}
    assert [call.status for result in steps.compile(archives) for call in shard_record(result)] == [0]


def test_a_file_that_a_shard_lacks_fails_its_pass_and_changes_no_result(builder, steps, capfd):
    """No reading of the source shows that it includes own/new, in place of the C++ library's."""
    source = '#define TEXT(name) #name\n#include TEXT(new)\n#ifdef OWN\nchar own[] = "the project\'s";\n#endif\n'
    request = builder.request("c++ -Iown -c a.cpp -o out/a.o", {"a.cpp": source, "own/new": "#define OWN"}, gfx=[])
    results = steps.compile(steps.configure(request))
    assert "leaves 1 failed passes to the build step" in capfd.readouterr().err
    built = steps.build(request, results)
    assert outcomes(built.calls) == [("a.cpp", "", "miss")]
    assert b"the project's" in built.read("a.o")


def test_a_header_that_the_build_makes_and_deletes_counts_though_no_shard_sees_it(builder, steps):
    source = '#if __has_include("brief.h")\nchar text[] = "with it";\n#else\nchar text[] = "without";\n#endif\n'
    request = builder.request("touch brief.h; cc -c a.c -o out/a.o; rm brief.h", {"a.c": source}, gfx=[])
    assert b"with it" in steps.build(request, steps.compile(steps.configure(request))).read("a.o")


def test_stale_and_damaged_results_only_cost_time(builder, steps, capfd):
    script = "cc -c a.c -o out/a.o; cc -c b.c -o out/b.o"
    files = {"a.c": '#include "a.h"', "a.h": 'char a[] = "old text";', "b.c": "int b = 1;"}
    archives = steps.configure(builder.request(script, files, gfx=[]))
    # The second time, the worker's own cache has every pass.
    steps.compile(archives, worker := steps.machine())
    (result,) = steps.compile(archives, worker)
    assert outcomes(shard_record(result)) == [("a.c", "", "hit"), ("b.c", "", "hit")]

    request = builder.request(script, files | {"a.h": 'char a[] = "new text";'}, gfx=[])
    right = steps.build(request, [result])
    assert outcomes(right.calls) == [("a.c", "", "miss"), ("b.c", "", "hit")]
    assert b"new text" in right.read("a.o")

    content = bytearray(result.read_bytes())
    with tarfile.open(result) as tar:
        for member in tar:
            if member.isfile() and "/entries/" in member.name:
                content[member.offset_data + member.size // 2] ^= 1
    result.write_bytes(content)
    (cut := result.with_name("cut.tar")).write_bytes(content[:700])
    built = steps.build(request, [result, cut])
    assert f"warning: {cut} is damaged" in capfd.readouterr().err
    assert outcomes(built.calls) == [("a.c", "", "miss"), ("b.c", "", "miss")]
    assert [built.read(name) for name in ("a.o", "b.o")] == [right.read(name) for name in ("a.o", "b.o")]


def test_checks_stay_real_and_only_the_build_step_reports_an_error(builder, steps, capfd):
    script = """
echo 'int x = ;' > /tmp/check.c; if cc -c /tmp/check.c -o /tmp/check.o 2>/dev/null; then exit 1; fi
cc answer.c -o answer; ./answer
cc -c wrong.c -o wrong.o
nm wrong.o | grep defined_there
"""
    request = builder.request(script, {"answer.c": "int main() {}", "wrong.c": "int defined_there = ;"}, gfx=[])
    results = steps.compile(steps.configure(request))
    assert "recorded 1 compiles" in capfd.readouterr().err
    with pytest.raises(UserError, match=r"wrong\.c:1:21: error: expected expression"):
        steps.build(request, results)
