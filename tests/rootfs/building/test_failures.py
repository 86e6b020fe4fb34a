"""What a build may touch, and what it says when it fails."""

import dataclasses
import json
import re
import subprocess

import pytest

from rocm_wheels.base.build_record import build_record_file
from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from tests.support.files import write_wheel
from tests.support.servers import serve

COUNTING_COMPILER = """#!/bin/sh
touch /build/running/$$; sleep 0.2; ls /build/running | wc -l >>/build/src/out/counts; rm /build/running/$$
"""


def with_stub_compiler(builder):
    return dataclasses.replace(builder.rootfs, sdk=dataclasses.replace(builder.rootfs.sdk, llvm_bin="/build/src/stub"))


def failure_of(builder, *arguments, **changes):
    with pytest.raises(UserError) as caught:
        builder.build(*arguments, **changes)
    return str(caught.value)


def test_a_failure_shows_the_first_error_the_log_and_a_working_shell(builder):
    ninja = "rule cc\n  command = cc -c $in -o $out\nbuild a.o: cc a.c\nbuild b.o: cc b.c\n"
    script = "cc -c probe.c || true; ninja -j1 -k0 a.o b.o"
    files = {"build.ninja": ninja, "probe.c": "#error probe", "a.c": "int f() { return first; }", "b.c": "#error later"}
    message = failure_of(builder, script, files, env={"MARK": "it's $(here)"})
    assert message.splitlines()[1] == "    a.c:1:18: error: use of undeclared identifier 'first'"
    assert "probe" not in message
    assert "later" not in message

    with open(re.search(r"Full log: (.*)", message)[1]) as log:
        assert "error: later" in log.read()
    shell = re.search(r"Shell in the build environment: (.*)", message)[1]
    output = subprocess.check_output(shell, shell=True, input='pwd; cat b.c; echo; echo "$MARK"', text=True)
    assert output == "/build/src\n#error later\nit's $(here)\n"


def test_a_link_error_and_a_failure_after_a_check_show_their_cause(builder):
    message = failure_of(builder, "cc a.c -lnothere", {"a.c": "int main() {}"})
    assert "cannot find -lnothere" in message.splitlines()[1]
    script = 'cc -c probe.c || true; seq 40; python -c \'raise RuntimeError("real" + " cause")\''
    assert "RuntimeError: real cause" in failure_of(builder, script, {"probe.c": "#include <absent.h>"})


def test_a_download_never_reaches_the_server_and_the_error_says_how_to_declare_it(builder):
    with serve({"/llvm.tar": b"llvm"}) as site:
        fetch = f"file(DOWNLOAD {site.url}/llvm.tar llvm.tar STATUS status)\nmessage(FATAL_ERROR ${{status}})"
        message = failure_of(builder, "cmake -P fetch.cmake", {"fetch.cmake": fetch})
    assert site.requests == []
    assert "http_file" in message
    assert "`extra_files`" in message


def test_a_git_clone_is_taken_for_a_download(builder):
    message = failure_of(builder, "git clone https://127.0.0.1/pybind11")
    assert "tried to use the network" in message
    assert "TIP" not in message


def test_a_build_sees_nothing_of_the_host_and_cannot_write_to_the_root(builder, tmp_path, monkeypatch):
    monkeypatch.setenv("SECRET", "1")
    script = f'test ! -e {tmp_path}; test -z "$SECRET"; if touch /usr/x || touch /x; then exit 1; fi; id -un >out/user'
    assert builder.build(script).read("user") == b"builder\n"


def test_environment_and_settings_arrive_as_typed(builder):
    text = "a b 'c' \"d\" $(id) `id`; é\n--x"
    script = 'printf %s "$TEXT" >out/text; printf %s "$SETTINGS" >out/settings'
    built = builder.build(script, env={"TEXT": text}, config_settings={"--option": text})
    assert built.read("text").decode() == text
    assert json.loads(built.read("settings")) == {"--option": text}


def test_the_users_own_variables_are_recorded_by_name_only(builder):
    builder.build(":", env={"TOKEN": "s3cret", "CMAKE_ARGS": "-DKEY=s3cret", "USE_X": "OFF"})
    recorded = json.loads(build_record_file(builder.output).read_text())["environment"]
    assert [recorded[name] for name in ("TOKEN", "USE_X", "GPU_TARGETS")] == ["(not recorded)", "OFF", "gfx942"]
    assert "s3cret" not in str(recorded)


def test_the_job_limit_holds_in_a_nested_build_that_ignores_it(builder):
    script = "mkdir /build/running; seq 16 | xargs -P16 -I{} cc -c {}.c"
    rootfs = with_stub_compiler(builder)
    built = builder.build(script, {"stub/clang": COUNTING_COMPILER}, rootfs=rootfs, compile_cache="off")
    counts = [int(count) for count in built.read("counts").split()]
    assert (len(counts), max(counts)) == (16, 2)


@pytest.mark.parametrize("cache", ["ccache", "off"])
def test_a_killed_compiler_is_put_down_to_memory(builder, cache):
    files = {"stub/clang": "#!/bin/sh\nkill -KILL $$\n", "a.c": ""}
    message = failure_of(builder, "cc -MD -c a.c", files, rootfs=with_stub_compiler(builder), compile_cache=cache)
    assert "most likely for lack of memory. Lower ROCM_WHEELS_JOBS, which was 2" in message


def test_too_little_disk_is_reported_before_the_build_starts(builder, monkeypatch):
    monkeypatch.setattr(Host, "free_bytes", lambda _: 1 << 20)
    assert re.search(r"needs 1\.\d GiB in .* 0\.0 GiB free.*ROCM_WHEELS_CACHE", failure_of(builder, "touch out/x"))
    assert not builder.workspace().log.exists()
    builder.host = Host.from_environment({"ROCM_WHEELS_CACHE": str(builder.host.cache), "ROCM_WHEELS_BUILD_GIB": "70"})
    assert re.search(r"needs 70\.\d GiB", failure_of(builder, "touch out/x"))


def test_a_missing_build_dependency_or_layer_names_the_attribute(builder):
    project = '[build-system]\nrequires = ["absent"]\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    message = failure_of(builder, ":", {"pyproject.toml": project})
    assert "absent" in message
    assert "`build_deps`" in message
    assert 'add layers = ["rocblas"]' in failure_of(builder, "cc -c a.c", {"a.c": "#include <rocblas/rocblas.h>"})


@pytest.mark.parametrize(
    ("script", "hint"),
    [
        ("cmake -GNinja -Bbuild", 'add layers = ["hipblas"]'),
        ("cc -c a.c", "If fftw3.h is the project's own"),
        ("cc -shared -xc /dev/null -lrccl -lhipfft", 'add layers = ["hipfft", "rccl"]'),
    ],
)
def test_a_missing_package_header_or_library_gets_a_hint(builder, script, hint):
    files = {"CMakeLists.txt": "project(a NONE)\nfind_package(hipblas REQUIRED)", "a.c": "#include <fftw3.h>"}
    assert hint in failure_of(builder, script, files)


def test_dependencies_are_installed_and_may_not_clash(builder, tmp_path):
    wheels = [write_wheel(tmp_path, "helper", {"helper.py": f"print({version})"}, version) for version in ("1", "2")]
    assert builder.build("python -m helper >out/version", wheels=wheels[1:]).read("version") == b"2\n"
    assert "hold helper twice: helper-1-py3-none-any.whl and helper-2" in failure_of(builder, ":", wheels=wheels)
    wheels[0].write_bytes(b"not a zip")
    assert "cannot install helper-1-py3-none-any.whl" in failure_of(builder, ":", wheels=wheels[:1])
