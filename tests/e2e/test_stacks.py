"""The example on each stack and for each Python, and what a stack refuses."""

import contextlib
import hashlib
import json
import os
import re
import shutil

import pytest

from tests.stand_ins import triton
from tests.support.bazel import EXAMPLE, GFX942, bazel_in, copy_repository, fresh_cache
from tests.support.files import write_tree
from tests.support.finishing import members_of
from tests.support.index import serve_index, tiny_release
from tests.support.projects import KERNEL, LIBRARY, SCRIPT_BACKEND
from tests.support.thorough import thorough

THEROCK, LOCAL = "--//config:stack=therock", "--//config:stack=local"
LOCK = "third_party/therock/lock.json"
TINY = """load("//rules_rocm:defs.bzl", "rocm_wheel")
rocm_wheel(name = "tiny", srcs = glob(["*"], exclude = ["BUILD"]), gpu_libraries = ["gpu.so"], imports = [])"""


@pytest.fixture(scope="module")
def bazel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stacks")
    workspace = copy_repository(folder / "rules_rocm")
    write_tree(workspace / "tiny", {**SCRIPT_BACKEND, "kernel.hip": KERNEL, "build.sh": LIBRARY, "BUILD": TINY})
    with bazel_in(workspace, fresh_cache(folder / "cache")) as server:
        yield server


@contextlib.contextmanager
def locked(bazel, tmp_path, *options):
    bazel.lock(tmp_path, "--stack=therock", *options)
    try:
        yield bazel.workspace / LOCK
    finally:
        (bazel.workspace / LOCK).unlink()


def assert_example_runs(bazel, *flags, python="3.13"):
    script = "import hip_extension, sys; print(hip_extension.relu([]), '%d.%d' % sys.version_info[:2] + sys.abiflags)"
    result = bazel.run("run", f"{EXAMPLE}:hip_extension.python", GFX942, *flags, "--", "-c", script)
    assert result.stdout == f"[] {python}\n"
    name, *code = (
        (bazel.workspace / "bazel-bin/examples/hip_extension/hip_extension.audit.txt").read_text().splitlines()
    )
    tag = f"cp{python.replace('.', '')}"
    glibc = re.fullmatch(rf"hip_extension-1.0.0-{tag.rstrip('t')}-{tag}-manylinux_2_(\d+)_x86_64.whl", name)
    assert int(glibc[1]) <= 28
    imports = (bazel.workspace / "bazel-bin/examples/hip_extension/hip_extension.imports.txt").read_text()
    assert imports == f"installed: {name}\nlinked: 1 files\nimported: hip_extension\n"
    assert re.search(r" gfx942\n +hip_extension/_native.*\)\n +sound$", "\n".join(code))
    return result.stderr


@pytest.mark.parametrize(("typed", "python"), [("cp310", "3.10"), pytest.param("3.14t", "3.14t", marks=thorough)])
def test_the_example_builds_for_each_python(bazel, typed, python):
    assert_example_runs(bazel, f"--//config:python={typed}", python=python)


@thorough
def test_raising_the_baseline_gives_a_newer_glibc_and_cxx_library(bazel):
    source = """
    #include <filesystem>
    #include <unistd.h>
    long both() { return close_range(9, 9, 0) + std::filesystem::file_size("/"); }
    """
    declaration = TINY.replace('["gpu.so"]', "[]")
    build = "c++ -shared -fPIC new.cpp -o out/new.so"
    write_tree(bazel.workspace / "new", {**SCRIPT_BACKEND, "new.cpp": source, "build.sh": build, "BUILD": declaration})
    assert "undeclared identifier 'close_range'" in bazel.run("build", "//new:tiny", fails=True).stderr
    bazel.run("build", "//new:tiny", "--//config:manylinux=2_35")
    (wheel,) = bazel.wheels("new/tiny")
    assert wheel.name.endswith("-manylinux_2_34_x86_64.whl")
    assert b"GLIBCXX_3.4.26" in members_of(wheel)["new.so"]


def test_the_example_builds_on_wheels_from_an_index(bazel, amd_sdk, tmp_path):
    with serve_index(amd_sdk.multi_arch()) as index, locked(bazel, tmp_path, f"--index-url={index.url}"):
        flags = (THEROCK, f"--repo_env=ROCM_WHEELS_INDEX={index.url}")
        assert_example_runs(bazel, *flags)
        request = json.loads(
            (bazel.workspace / "bazel-bin/examples/hip_extension/hip_extension.build_request.json").read_text()
        )
        assert [layer.split("/")[1] for layer in request["rootfs"]["layers"] if "conda" not in layer] == [
            "+rocm+rocm_debian_layer_system",
            "+rocm+rocm_therock_layer_compiler",
        ]


def test_a_tarball_and_one_familys_wheels_compile_hip(bazel, amd_sdk, tmp_path):
    folder, tarball = amd_sdk.per_family()[0].parent, amd_sdk.tarball()
    for option, place in [(f"--find-links={folder}", folder), (f"--tarball={tarball}", tarball.parent)]:
        with locked(bazel, tmp_path, option):
            log = bazel.run("build", "//tiny", GFX942, THEROCK, f"--repo_env=ROCM_WHEELS_INDEX={place}").stderr
            assert "HIP compiles: 1" in log


def test_the_example_builds_on_an_installed_rocm(bazel, amd_sdk):
    assert_example_runs(bazel, LOCAL, f"--repo_env=ROCM_PATH={amd_sdk.folder()}")


def test_an_installed_rocm_is_known_by_its_content(bazel, amd_sdk, tmp_path):
    """A copy in another folder rebuilds nothing, but a changed linker, compiler or device library does."""

    def build(rocm):
        log = bazel.run("build", "//tiny", GFX942, LOCAL, f"--repo_env=ROCM_PATH={rocm}").stderr
        return re.findall(r"HIP compiles: 1 \(hits (\d)", log)

    assert build(amd_sdk.folder())
    copy = shutil.copytree(amd_sdk.folder(), tmp_path / "rocm", symlinks=True)
    assert build(copy) == []
    # Each of these strings is only a label.
    for file, old, new in [
        ("lib/llvm/bin/lld", b"generic driver", b"generic DRIVER"),
        ("lib/llvm/bin/clang-22", b"PLEASE submit", b"please submit"),
        ("lib/llvm/amdgcn/bitcode/asanrtl.bc", b"__asan_report", b"__asan_rePort"),
    ]:
        path = (copy / file).resolve()
        before, content = path.stat(), path.read_bytes()
        assert old in content
        path.write_bytes(content.replace(old, new))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert build(copy) == ["0"], file
    shutil.rmtree(copy)
    assert "there is no such folder" in refusal(bazel, "//tiny", GFX942, LOCAL, f"--repo_env=ROCM_PATH={copy}")


@pytest.mark.parametrize("cache", ["sccache", "sccache-host"])
def test_the_setting_chooses_sccache(bazel, cache):
    flags = (GFX942, f"--//config:compile_cache={cache}")
    bazel.run("build", "//tiny", *flags)
    write_tree(bazel.workspace / "tiny", {"edited": cache})
    counts = "hits 1, misses 0, uncacheable 0" if cache == "sccache" else "hits 0, misses 0, uncacheable 1"
    assert f"HIP compiles: 1 ({counts})" in bazel.run("build", "//tiny", *flags).stderr
    assert any((bazel.cache / "sccache").iterdir())


def refusal(bazel, *arguments):
    log = bazel.run("build", *arguments, fails=True).stderr
    assert "compiles:" not in log
    return log


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["//wheels:apex"], "the `debian` stack has no apex. Debian has no source for it. Lock AMD's with"),
        (["//wheels:triton"], "the `debian` stack has no triton"),
        (["//wheels:aotriton"], "the `debian` stack has no aotriton"),
        (["//wheels:torch", "--//config:flash_attention=on"], "this stack has no AOTriton"),
        (["//wheels:torchvision", "--//config:python=3.14"], "builds for Python 3.10 to 3.13"),
        (["//wheels:torch", "--//config:version_suffix=a b"], '"a b" is not a local version'),
        (["//wheels:torch", "--//config:build_number=0"], "0 is not a build number"),
        (["//wheels:torch", "--//config:torch_env=USE_KINETO"], '"USE_KINETO" has no value'),
        (["//wheels:torch", "--//config:torch_env=MAX_JOBS=9"], "ROCM_WHEELS_JOBS decides"),
        (["//wheels:torch", "--//config:torch_env=USE_ROCM=0"], "sets USE_ROCM, which is always on"),
        (["//wheels:torch", "--repo_env=ROCM_WHEELS_SOURCE_TORHC=/"], "SOURCE_TORHC names no source"),
        ([EXAMPLE, "--//config:python=3.9"], "Give one of 3.10, 3.11, 3.12, 3.13, 3.14, 3.14t"),
        ([EXAMPLE, "--//config:manylinux=2014"], '"2014" is not a manylinux version from 2_28 on'),
        ([EXAMPLE, THEROCK], f"there is no lock at {LOCK}"),
        ([EXAMPLE, LOCAL, "--repo_env=ROCM_PATH=/absent/rocm"], "/absent/rocm"),
    ],
)
def test_what_a_stack_lacks_is_refused_in_analysis(bazel, arguments, message):
    assert message in refusal(bazel, "--nobuild", GFX942, *arguments)


def test_a_checkout_that_could_not_be_built_or_would_go_unused_is_refused(bazel, tmp_path):
    flag = f"--override_repository=triton={write_tree(tmp_path, triton.tree())}"
    assert "A checkout alone is not enough" in refusal(bazel, "--nobuild", "//wheels:triton", flag)
    log = bazel.run(
        "build", "//wheels:torch", GFX942, env={"ROCM_WHEELS_SOURCE_TORCH": str(tmp_path)}, fails=True
    ).stderr
    assert "ROCM_WHEELS_SOURCE_TORCH names no source" in log


def test_mistakes_in_the_lock_and_the_downloads_are_named(bazel, tmp_path):
    files = tiny_release(tmp_path / "release")
    with serve_index(files) as index, locked(bazel, tmp_path, f"--index-url={index.url}", "--gfx=gfx942") as file:
        flags = (THEROCK, f"--repo_env=ROCM_WHEELS_INDEX={index.url}")
        flags += (f"--repository_cache={tmp_path}/empty", "--repo_contents_cache=")
        log = refusal(bazel, "//tiny", "--//config:gfx=gfx90a", *flags)
        assert "ROCm 7.13.0 of the `therock` stack lacks gfx90a. It serves gfx942." in log
        assert "Pin it with `rocm-wheels lock --stack therock" in refusal(bazel, "//wheels:torch", GFX942, *flags)

        core = next(path for path in index.files if path.endswith(files[1].name))
        lock = json.loads(file.read_text())
        sha256 = next(entry["sha256"] for entry in lock["sdk"]["compiler"] if entry["file"] == files[1].name)
        for content, cause in [(b"corrupt", hashlib.sha256(b"corrupt").hexdigest()), (None, "404")]:
            index.files[core] = content
            log = refusal(bazel, "//tiny", GFX942, *flags)
            assert f"cannot fetch {files[1].name} with the SHA-256 {sha256}" in log
            assert cause in log

        for text, message in [
            (json.dumps(lock | {"format": 2}), "format is 2"),
            (json.dumps(lock).replace(sha256, sha256[:-1]), f"[{files[1].name}].sha256 is"),
            (json.dumps(lock)[:-1], "not a JSON object"),
            (json.dumps(lock).encode("utf-16"), "not a JSON object in UTF-8"),
            ("\ufeff" + json.dumps(lock | {"format": 2}), "the lock's format is 2"),
        ]:
            write_tree(file.parent, {file.name: text})
            log = refusal(bazel, "//tiny", GFX942, *flags)
            assert f"{LOCK}: " in log
            assert message in log
        bazel.run("build", "//config:targets", GFX942)
