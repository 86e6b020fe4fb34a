"""Bazel's analysis of the build for Windows, made on Linux. None of its actions can run here."""

import json
import re
import tarfile

import pytest

from rocm_wheels.base.records import from_plain
from rocm_wheels.base.requests import BuildRequest
from rocm_wheels.building.aotriton.hand_over import HandOverRequest, hand_over
from tests.support.bazel import bazel_in, copy_repository, fresh_cache
from tests.support.files import REPOSITORY, write_tree
from tests.support.index import tiny_release
from tests.support.upstream import TORCH_BRANCH, WINDOWS_PATCH, published_family

WINDOWS = ("--config=windows", "--//config:gfx=gfx1100")
RELEASE = """load("//rules_rocm:defs.bzl", "rocm_release")
rocm_release(
    name = "release", wheels = ["//wheels:torch"], families = ["gfx1100"],
    pythons = ["3.11", "3.13"], systems = ["windows"]
)"""
PYTHON = "external/+rocm+rocm_windows_runtime/"


def only(file, *projects):
    entries = re.split(r"\n(?=\w)", (REPOSITORY / "third_party/python" / file).read_text())
    return "\n".join(entry for entry in entries if entry.partition("==")[0] in projects)


@pytest.fixture(scope="module")
def bazel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("windows")
    workspace = copy_repository(folder / "rules_rocm")
    tiny_release(folder / "sdk", targets=["gfx1030", "gfx1100", "gfx90a"], platform="win_amd64")
    with (
        published_family(folder / "git", for_windows=True) as hosts,
        bazel_in(workspace, fresh_cache(folder / "cache")) as server,
    ):
        variables = hosts | {"ROCM_WHEELS_INDEX": folder / "sdk", "VCToolsVersion": "14.44.35207"}
        files = {
            "user.bazelrc": "".join(f"common --repo_env={name}={value}\n" for name, value in variables.items()),
            # One is for Windows alone, and one has a wheel for each system.
            "third_party/python/build.txt": only("build.txt", "colorama", "pybind11", "six"),
            "third_party/python/runtime.txt": only("runtime.txt", "markupsafe"),
        }
        write_tree(workspace, {"user.bazelrc": files.pop("user.bazelrc")})
        options = [f"--find-links={folder}/sdk", f"--torch-ref={TORCH_BRANCH}", "--source=triton=main"]
        server.lock(folder, "--stack=therock", "--system=windows", *options, env=hosts)
        # Only now, or `lock` would add what these lack.
        write_tree(workspace, files)
        yield server


@pytest.fixture(scope="module")
def lock(bazel):
    return json.loads((bazel.workspace / "third_party/windows/lock.json").read_text())


def images(lock, folder, processor="gfx1100", commit=None):
    """Returns the flag for what a Linux build would have handed over."""
    source = lock["sources"]["aotriton"]
    parts = {processor: folder / "part.tar"}
    with tarfile.open(parts[processor], "w") as tar:
        tar.addfile(tarfile.TarInfo(f"lib/aotriton.images/amd-{processor[:-1]}x/flash.aks2"))
    hand_over(HandOverRequest("//:images", source["version"], commit or source["commit"], parts), folder / "images.tar")
    return f"--repo_env=ROCM_WHEELS_AOTRITON_IMAGES={folder}/images.tar"


def test_the_lock_has_windowss_sdk_and_sources(lock):
    sources = lock["sources"]
    assert (lock["system"], list(sources)) == ("windows", ["pytorch", "vision", "audio", "triton", "aotriton"])
    assert sources["triton"]["repository"] == "triton-lang/triton-windows"
    assert sources["triton"]["downloads"]["llvm"]["file"].endswith("-windows-x64.tar.gz")
    assert [it["path"] for it in sources["aotriton"]["submodules"]] == ["third_party/dlfcn-win32", "third_party/xz"]
    assert sources["aotriton"]["downloads"] == {}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["//wheels:jax"], "JAX has no ROCm build for Windows"),
        (["//wheels:apex"], "apex cannot be built on Windows"),
        (["//wheels:pytorch", "--//config:gfx=MI300X,gfx1100"], "AMD has no SDK for gfx942 on Windows"),
        (["//wheels:pytorch.install"], "for Linux alone"),
        (["//wheels:aotriton"], "images cannot be compiled on Windows"),
        (["//wheels:torch", "--//config:isolation=bubblewrap"], "Pass --//config:isolation=none"),
    ],
)
def test_what_windows_lacks_is_refused_before_any_download(bazel, arguments, message):
    assert message in bazel.run("cquery", *WINDOWS, *arguments, fails=True).stderr
    fetched = [path.name for path in (bazel.info("output_base") / "external").iterdir()]
    assert not [name for name in fetched if re.search(r"_layer_|_python3|rocm_windows_(pytorch|aotriton)", name)]


def test_linux_refuses_to_go_without_isolation(bazel):
    error = bazel.run("cquery", "//examples/hip_extension", WINDOWS[1], "--//config:isolation=none", fails=True).stderr
    assert "--//config:isolation=none is for Windows alone" in error


def test_no_action_needs_a_shell_or_anything_of_linux(bazel, lock, tmp_path):
    query = "deps(//wheels:pytorch + //:lock)"
    flags = [*WINDOWS, images(lock, tmp_path), "--//config:python=3.11", "--include_file_write_contents"]
    graph = json.loads(bazel.run("aquery", query, *flags, "--output=jsonproto").stdout)
    commands = [(action["mnemonic"], action["arguments"]) for action in graph["actions"] if "arguments" in action]
    for mnemonic, argv in commands:
        assert argv[0] == "cmd.exe" if mnemonic == "Genrule" else argv[0].startswith(PYTHON), argv
        assert not re.search(r"\b(bash|sh|bwrap)\b|\$", " ".join(argv))
    drivers = [re.search(r"--step=([\w.]+)", " ".join(argv))[1] for _, argv in commands]
    assert {name: drivers.count(name) for name in drivers} == {
        "building.source.prepare_source": 5,
        "building.wheel.build_wheel": 5,
        "building.aotriton.prefix.merge_prefix": 1,
        "release.finishing.finish.finish_and_report": 4,
        "release.importing.step.check_and_report": 4,
        "release.finishing.gather.gather_wheels": 1,
    }
    names = {fragment["label"] for fragment in graph["pathFragments"]}
    assert not [name for name in names if re.search(r"debian_layer|rocm_(repair_)?runtime|linux.*whl|\.deb$", name)]

    written = [action.get("fileContents", "") for action in graph["actions"]]
    (script,) = (text for text in written if text.startswith("@"))
    assert script.endswith('\\drivers\\launch.py" rocm_wheels.cli.main lock %*\r\n')
    requests = [from_plain(BuildRequest, json.loads(text), "") for text in written if '"compile_cache"' in text]
    assert {request.rootfs.isolation for request in requests} == {"none"}
    (torch,) = (request for request in requests if request.recipe == "torch")
    assert (torch.rootfs.sdk.python, list(torch.archives)) == ("python3.11", ["aotriton"])
    wheels = " ".join(wheel.name.lower() for wheel in torch.wheels)
    assert re.search(r"colorama-", wheels)
    assert re.search(r"markupsafe-\S+-cp311-win_amd64.whl", wheels)
    assert "MSVC 14.44.35207" in (bazel.info("output_base") / torch.rootfs.layers[0]).read_text()


def test_a_release_builds_aotritons_library_once_for_its_pythons(bazel, lock, tmp_path):
    write_tree(bazel.workspace / "mine", {"BUILD": RELEASE})
    query = "mnemonic(Genrule, deps(//mine:release))"
    plan = bazel.run("aquery", query, WINDOWS[0], images(lock, tmp_path), "--noinclude_artifacts").stdout
    assert len(re.findall(r"building.wheel.build_wheel .*\\torch\.unaudited\.zip", plan)) == 2
    assert len(re.findall(r"building.wheel.build_wheel .*\\aotriton\.library\.tar", plan)) == 1
    assert "bash" not in plan


def test_upstreams_images_and_torchs_patch_need_no_linux_build(bazel, lock):
    assert lock["sources"]["aotriton"]["patches"] == {"0001-mark.patch": WINDOWS_PATCH}
    plan = bazel.run("aquery", "deps(//wheels:aotriton)", WINDOWS[0], "--//config:gfx=gfx90a").stdout
    assert re.search(r"Joining //wheels:aotriton for gfx90a(.*\n)+?  Inputs: .*images-amd-gfx90a\.tar\.gz", plan)
    assert re.search(r"Preparing the source of //wheels:aotriton(.*\n)+?  Inputs: .*/0001-mark\.patch", plan)


def test_without_images_torch_says_that_it_has_no_flash_attention(bazel):
    log = bazel.run("cquery", "//wheels:torch", *WINDOWS).stderr
    assert "gfx1100: no flash and memory-efficient attention: Windows needs AOTriton's images from a Linux" in log


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"commit": "1" * 40}, f'at "{"1" * 40}", and the library'), ({"processor": "gfx1201"}, "images are for gfx1201")],
)
def test_images_of_another_build_are_refused(bazel, lock, tmp_path, changes, message):
    assert (
        message in bazel.run("cquery", "//wheels:torch", *WINDOWS, images(lock, tmp_path, **changes), fails=True).stderr
    )


def test_linux_refuses_to_run_the_actions(bazel):
    assert "runs only on Windows" in bazel.run("build", "//wheels:triton", *WINDOWS, fails=True).stderr


def test_a_release_has_windowss_cells_alone(bazel, lock, tmp_path):
    declaration = """load("//rules_rocm:defs.bzl", "rocm_release")
rocm_release(name = "matrix", wheels = ["//wheels:pytorch"], families = ["gfx1100", "gfx942"],
    pythons = ["3.11", "3.13"],
    systems = ["linux", "windows"], exclude = [{"family": "gfx942", "system": "windows"}])"""
    write_tree(bazel.workspace / "matrix", {"BUILD": declaration})
    copies = bazel.copies("//matrix", WINDOWS[0], images(lock, tmp_path))
    assert [copies[name] for name in ("torch.source.tar", "aotriton.library.tar", "torch", "apex")] == [1, 1, 2, 0]
