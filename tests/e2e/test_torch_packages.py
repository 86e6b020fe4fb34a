"""//wheels:pytorch on AMD's SDK: stand-ins are locked from a git host and an index, and really compiled."""

import json
import re
import shutil
import tarfile
import venv
import zipfile

import pytest

from rocm_wheels.base.aotriton_images import missing_images
from rocm_wheels.building.aotriton.hand_over import describe
from tests.stand_ins import torch, vision
from tests.support.amd_tree import VERSION
from tests.support.bazel import GFX942
from tests.support.files import write_tree
from tests.support.upstream import RELEASED_IMAGE, locked_family

SUFFIX = f"+rocm{VERSION}"
TAGS = "cp313-cp313-manylinux.whl"


@pytest.fixture(scope="module")
def therock(tmp_path_factory, amd_sdk):
    with locked_family(tmp_path_factory.mktemp("family"), amd_sdk) as (bazel, _):
        yield bazel


def built(log):
    """Returns the steps that ran upstream's build, or took it from the disk cache."""
    return sorted(re.findall(r"^//(.+): HIP compiles", log, re.M))


def read(wheel, pattern):
    with zipfile.ZipFile(wheel) as archive:
        (member,) = (name for name in archive.namelist() if re.search(pattern, name))
        return archive.read(member).decode()


def name_of(wheel):
    """Leaves out the glibc, which follows the locked libraries."""
    return re.sub(r"(?<=-manylinux)_2_\d+_x86_64", "", wheel.name)


def provenance(bazel, wheel):
    return json.loads(read(*bazel.wheels(f"wheels/{wheel}"), "/rocm_provenance.json$"))


def requirements(wheel):
    return re.findall(r"^Requires-Dist: (.*)", read(wheel, "/METADATA$"), re.M)


def report(bazel, wheel):
    return (bazel.workspace / f"bazel-bin/wheels/{wheel}.audit.txt").read_text()


def _requiring(requirement):
    return vision.tree() | {"pyproject.toml": f'[build-system]\nrequires = ["{requirement}"]'}


_NEEDS_NEW_GCC = {"CMakeLists.txt": 'message(FATAL_ERROR "GCC-15 or newer is required to compile PyTorch")'}


@pytest.mark.parametrize(
    ("source", "files", "message"),
    [
        ("vision", _requiring("numpy<1"), "the build of vision requires numpy < 1, and has numpy 2."),
        ("vision", _requiring("torch>=2.11"), "requires torch >= 2.11, and has torch 2.9.1. Use revisions"),
        ("vision", vision.tree() | {".gitmodules": "path = a", "a/gone": ""}, "lacks the submodules a, and"),
        ("audio", vision.tree(), "has no folder torchaudio"),
        ("pytorch", torch.tree() | _NEEDS_NEW_GCC, "requires GCC >= 15, and has GCC 13"),
    ],
    ids=["requirement", "torch", "submodule", "name", "standard"],
)
def test_what_a_tree_can_tell_stops_the_set_before_any_step(therock, tmp_path, source, files, message):
    (write_tree(tmp_path, files) / "a/gone").unlink(missing_ok=True)
    log = therock.run("build", "//wheels:pytorch", GFX942, f"--override_repository={source}={tmp_path}", fails=True)
    assert message in log.stderr
    assert not built(log.stderr)
    assert "failed; build aborted" in log.stderr


def test_the_set_is_built_stamped_pinned_and_imported(therock):
    log = therock.run("build", "//wheels:pytorch", GFX942).stderr
    assert [step for step in built(log) if "aotriton" in step] == ["wheels:aotriton"]
    assert "images for" not in log
    assert re.search(
        r"For gfx942, .* roughly 6 CPU-hours:\n  pytorch 2.9.1: 4 CPU-hours\n(.*\n){4}  aotriton 0.11.2", log
    )
    lock = (therock.workspace / "third_party/therock/lock.json").read_text()
    wheels = {wheel.name.partition("-")[0]: wheel for wheel in therock.wheels("wheels/pytorch")}
    triton_version = f"3.5.1+git{json.loads(lock)['sources']['triton']['commit'][:8]}.rocm{VERSION}"
    versions = {"apex": "1.9.0", "torch": "2.9.1", "torchaudio": "2.9.1", "torchvision": "0.24.1"}
    names = [f"{name}-{version}{SUFFIX}-{TAGS}" for name, version in versions.items()]
    assert [name_of(wheel) for wheel in wheels.values()] == [*names, f"triton-{triton_version}-{TAGS}"]
    assert requirements(wheels["torch"]) == [
        f"rocm[libraries]=={VERSION}",
        f"triton=={triton_version}",
        f"rocm[device-gfx942]=={VERSION}",
    ]
    assert "Provides-Extra: device-gfx942" in read(wheels["torchvision"], "/METADATA$")
    with zipfile.ZipFile(wheels["torch"]) as archive:
        assert f"torch/{RELEASED_IMAGE}" in archive.namelist()
    for name in ("apex", "torchaudio", "torchvision"):
        assert f"torch==2.9.1{SUFFIX}" in requirements(wheels[name])

    script = "import torch, torchaudio, torchvision, triton; print(torch.__version__, torchvision.__version__)"
    script += "; assert torchvision.image"
    result = therock.run("run", "//wheels:pytorch.python", GFX942, "--", "-c", script)
    assert result.stdout == f"2.9.1{SUFFIX} 0.24.1{SUFFIX}\n"
    assert f"source: ROCm/pytorch at {json.loads(lock)['sources']['pytorch']['commit']}" in report(therock, "torch")
    record = provenance(therock, "torch")
    commits = {name: json.loads(lock)["sources"][name]["commit"] for name in ("pytorch", "aotriton")}
    assert {source["name"]: source["commit"] for source in record["sources"]} == commits
    assert (record["sdk"]["name"], record["sdk"]["version"], record["gfx"]) == ("therock", VERSION, ["gfx942"])
    assert "127.0.0.1" not in json.dumps(record)
    bundled = [library["soname"] for library in provenance(therock, "torchvision")["libraries"]["bundled"]]
    assert bundled == ["libjpeg.so.8", "libpng16.so.16"]
    assert "127.0.0.1" not in lock
    assert "file:" not in lock


def test_aotritons_images_are_packed_for_windows(therock):
    lock = json.loads((therock.workspace / "third_party/therock/lock.json").read_text())
    commit = lock["sources"]["aotriton"]["commit"]
    archive = therock.workspace / "bazel-bin/wheels/aotriton.images.tar"
    for setting, processors in {"off": [], "auto": ["gfx942"]}.items():
        log = therock.run("build", "//wheels:aotriton.images", GFX942, f"--//config:flash_attention={setting}").stderr
        assert not built(log)
        assert describe(archive) == {"commit": commit, "processors": processors, "version": "0.11.2"}
        with tarfile.open(archive) as tar:
            assert missing_images(tar.getnames(), ["gfx942"]) == ([] if processors else ["gfx942"])


def test_the_set_replaces_an_older_torch_and_its_companions_in_the_active_environment(therock, tmp_path):
    venv.create(tmp_path, symlinks=True)
    (site,) = tmp_path.glob("lib/*/site-packages")
    old = {"torch": "torch/old.py", "pytorch_triton_rocm": "triton/old.py", "amd_torch_device_gfx11": "torch/old.kpack"}
    for name, file in old.items():
        write_tree(site, {file: "", f"{name}-1.dist-info/RECORD": f"{file},,\n"})
    report = therock.run("run", "//wheels:pytorch.install", GFX942, env={"VIRTUAL_ENV": str(tmp_path)}).stdout
    projects = sorted(path.name.partition("-")[0] for path in site.glob("*.dist-info"))
    assert projects == ["apex", "torch", "torchaudio", "torchvision", "triton"]
    assert not list(site.rglob("old.*"))
    assert f"Installed torch 2.9.1{SUFFIX} in place of 1\n" in report
    assert f"--index-url URL 'rocm[device-gfx942]=={VERSION}' 'rocm[libraries]=={VERSION}'" in report


def test_a_suffix_and_a_build_number_reach_the_wheels_and_compile_nothing(therock):
    therock.run("build", "//wheels:pytorch", GFX942)
    flags = ("--//config:version_suffix=+My-Lab.7", "--//config:build_number=3")
    assert built(therock.run("build", "//wheels:pytorch", GFX942, *flags).stderr) == []
    (wheel,) = therock.wheels("wheels/torch")
    assert name_of(wheel) == f"torch-2.9.1.post3+my.lab.7-{TAGS}"
    assert "__version__ = '2.9.1.post3+my.lab.7'" in read(wheel, "^torch/version.py")
    assert "torch==2.9.1.post3+my.lab.7" in requirements(*therock.wheels("wheels/torchvision"))


def test_a_gpu_without_released_images_has_its_own_compiled(therock):
    therock.run("build", "//wheels:torch", GFX942)
    log = therock.run("build", "//wheels:torch", "//wheels:aotriton", "--//config:gfx=gfx942,gfx1100").stderr
    assert built(log) == [
        *(f"wheels:aotriton{it}" for it in ("", "'s Triton", "'s images for gfx1100")),
        "wheels:torch",
    ]
    assert "images for gfx1100 are compiled, at about 20 CPU-hours" in log
    images = therock.workspace / "bazel-bin/wheels/aotriton/lib/aotriton.images"
    assert sorted(pack.name for pack in images.iterdir()) == ["amd-gfx11xx", "amd-gfx942"]
    attention = provenance(therock, "torch")["features"][0]
    assert (attention["target"], attention["enabled"]) == ("gfx1100", True)
    assert attention["reason"].startswith("from AOTriton 0.11.2")


def test_the_sets_cost_counts_images_that_are_compiled(therock):
    log = therock.run("build", "--nobuild", "//wheels:pytorch", "--//config:gfx=gfx942,gfx1100").stderr
    assert re.search(r"roughly 28 CPU-hours:(.*\n)+  AOTriton's images for gfx1100: 20 CPU-hours", log)


def test_a_release_shares_sources_among_all_cells_triton_among_families_and_images_among_pythons(therock):
    declaration = """load("//rules_rocm:defs.bzl", "rocm_release")
rocm_release(name = "matrix", wheels = ["//wheels:pytorch"], pythons = ["3.11", "3.13"],
    families = {"one": "gfx942", "both": "gfx942,gfx1100"})"""
    write_tree(therock.workspace / "matrix", {"BUILD": declaration})
    copies = therock.copies("//matrix", "--//config:aotriton_images=source")
    assert {count for name, count in copies.items() if name.endswith(".source.tar")} == {1}
    assert [copies[f"aotriton.{part}"] for part in ("triton.zip", "gfx942.tar", "gfx1100.tar")] == [1, 1, 1]
    assert [copies[name] for name in ("aotriton.library.tar", "triton.unaudited.zip", "triton")] == [2, 2, 2]
    assert [copies[f"{name}.unaudited.zip"] for name in ("torch", "torchvision")] == [4, 4]


def test_attention_is_decided_per_target_before_anything_compiles(therock):
    """A GPU that AOTriton does not support must not stop torch's build (ROCm/TheRock#1925)."""
    unserved = "--//config:gfx=gfx10-3-generic"
    log = therock.run("build", "--nobuild", "//wheels:torch", f"{unserved},gfx942").stderr
    assert "gfx10-3-generic: no flash and memory-efficient attention" in log
    assert "gfx942: flash and memory-efficient attention from AOTriton" in log
    log = therock.run("build", "//wheels:torch", unserved, "--//config:flash_attention=on", fails=True).stderr
    assert "no target can have it" in log
    assert "AOTriton 0.11.2 has no kernels" in therock.run("build", "//wheels:aotriton", unserved, fails=True).stderr

    variables = ("--//config:torch_env=BUILD_TEST=OFF", "--//config:torch_env=NOTE=a=b, $(id)")
    assert "aotriton" not in "".join(built(therock.run("build", "//wheels:torch", unserved, *variables).stderr))
    environment = json.loads(read(*therock.wheels("wheels/torch"), "^torch/.*json$"))
    assert environment["USE_FLASH_ATTENTION"] == environment["USE_MEM_EFF_ATTENTION"] == "OFF"
    assert (environment["BUILD_TEST"], environment["NOTE"]) == ("OFF", "a=b, $(id)")
    attention = provenance(therock, "torch")["features"][0]
    assert (attention["target"], attention["enabled"]) == ("gfx10-3-generic", False)
    assert "no kernels for generic targets" in attention["reason"]
    assert attention["reason"] in report(therock, "torch")


def test_an_aotriton_whose_images_cannot_be_compiled_serves_with_the_released_ones(therock):
    file = therock.workspace / "third_party/therock/lock.json"
    lock = json.loads(text := file.read_text())
    lock["sources"]["aotriton"]["obstacle"] = "needs FlyDSL"
    file.write_text(json.dumps(lock))
    try:
        command = ("build", "--nobuild", "//wheels:aotriton", GFX942)
        therock.run(*command)
        assert "needs FlyDSL" in therock.run(*command, "--//config:aotriton_images=source", fails=True).stderr
    finally:
        file.write_text(text)


def test_aotritons_options_are_attributes(therock):
    therock.run("build", "//wheels:triton")
    (wheel,) = therock.wheels("wheels/triton")
    declaration = f"""load("//rules_rocm:defs.bzl", "rocm_aotriton")
rocm_aotriton(name = "own", name_suffix = "_lab", python_bindings = True, triton_wheel = "{wheel.name}",
    visibility = ["//visibility:public"],
    cmake_args = ["-DCMAKE_CXX_FLAGS=-Wl,--defsym=lab_marker=1"])"""
    write_tree(therock.workspace / "lab", {"BUILD": declaration, wheel.name: wheel.read_bytes()})
    assert built(therock.run("build", "//lab:own", GFX942).stderr) == ["lab:own", "lab:own's images for gfx942"]
    libraries = therock.workspace / "bazel-bin/lab/own/lib"
    assert b"lab_marker" in (libraries / "libaotriton_lab_v2.so").read_bytes()
    assert list(libraries.glob("pyaotriton*.so"))
    log = therock.run("build", "//wheels:torch", GFX942, "--//config:aotriton=//lab:own", fails=True).stderr
    assert "torch cannot link against" in log


def test_a_plain_checkout_is_built_watched_and_left_alone(therock, tmp_path):
    tree = vision.tree() | {"csrc/vision.cpp": "#error from the checkout\n"}
    checkout = write_tree(tmp_path / "my vision", tree | {"deleted/file": ""})
    command = ("build", "//wheels:torchvision", GFX942, f"--override_repository=vision={checkout}")
    assert "error: #error from the checkout" in therock.run(*command, fails=True).stderr

    edits = {"csrc/vision.cpp": "int vision;\n", "torchvision/added.py": "MARKER = 1\n"}
    write_tree(checkout, edits)
    shutil.rmtree(checkout / "deleted")
    assert built(therock.run(*command).stderr) == ["wheels:torchvision"]
    assert read(*therock.wheels("wheels/torchvision"), "added.py") == "MARKER = 1\n"
    assert "source: the checkout my vision, outside git" in report(therock, "torchvision")
    assert report(therock, "torchvision").count("outside git") == 1
    (source,) = provenance(therock, "torchvision")["sources"]
    assert (source["description"], len(source["files_sha256"])) == ("a checkout outside git", 64)
    files = {str(file.relative_to(checkout)): file.read_text() for file in checkout.rglob("*") if file.is_file()}
    assert files == tree | edits

    shutil.rmtree(checkout)
    therock.run(*command[:-1])
    assert "source: pytorch/vision at" in report(therock, "torchvision")


def test_bazels_own_flag_takes_a_checkout_with_bazel_files(therock, tmp_path):
    """The override is in an rc file, where bazelw does not see it."""
    foreign = {"BUILD.bazel": 'load("@absent//:rules.bzl", "rule")\n', "WORKSPACE": "", "torch/BUILD": "!"}
    checkout = write_tree(tmp_path / "pytorch", torch.tree("scikit-build-core", version="2.10.0a0") | foreign)
    with (therock.workspace / "user.bazelrc").open("a") as rc:
        rc.write(f"\ncommon:mine --override_repository=pytorch={checkout}")
    therock.run("build", "--nobuild", "//wheels:torch", GFX942)
    therock.run("build", "//wheels:torch", GFX942, "--config=mine")
    assert [name_of(wheel) for wheel in therock.wheels("wheels/torch")] == [f"torch-2.10.0a0{SUFFIX}-{TAGS}"]

    # The dependant's setup.py imports this file, so it fails on a placeholder or an old copy.
    file = checkout / "torch/utils/cpp_extension.py"
    file.write_text(file.read_text() + "raise SystemExit('the edited file')\n")
    assert built(therock.run("build", "//wheels:torch", GFX942, "--config=mine").stderr) == []
    assert read(*therock.wheels("wheels/torch"), "cpp_extension.py") == file.read_text()
    log = therock.run("build", "//wheels:torchvision", GFX942, "--config=mine", fails=True).stderr
    assert "the edited file" in log

    # Triton and AOTriton are locked, so they keep their cached builds.
    log = therock.run("build", "//wheels:torch", GFX942, "--config=mine", "--//config:develop").stderr
    assert built(log) == ["wheels:torch"]
    assert [record.parent.name[:13] for record in therock.cache.glob("builds/*/kept-*.json")] == ["wheels-torch-"]
    assert "torch 2.9.1" in therock.run("build", "--nobuild", "//wheels:torch", GFX942).stderr


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("pytorhc={}", "did you mean '@pytorch'"),
        ("pytorch={}/absent", "absent' is not a folder"),
        ("pytorch={}", "version.txt is missing or states no version"),
    ],
)
def test_an_override_that_would_not_be_used_is_an_error(therock, tmp_path, override, message):
    (tmp_path / "README").touch()
    flag = f"--override_repository={override.format(tmp_path)}"
    assert message in therock.run("build", "//wheels:torch", GFX942, flag, fails=True).stderr


def test_an_extension_builds_against_the_built_torch_or_a_prebuilt_one(therock):
    therock.run("build", "//wheels:torch", GFX942)
    (wheel,) = therock.wheels("wheels/torch")
    setup = """from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
setup(name="ops", version="1", install_requires=["torch==2.9.1"], ext_modules=[CUDAExtension("ops", ["ops.cu"])],
    cmdclass={"build_ext": BuildExtension})
"""
    rule = 'rocm_wheel(name = "{}", srcs = ["ops.cu", "setup.py"], gpu_libraries = ["ops.*.so"], imports = [], {})\n'
    declarations = 'load("//rules_rocm:defs.bzl", "rocm_wheel")\n' + rule.format("built", 'deps = ["//wheels:torch"]')
    declarations += rule.format("prebuilt", f'deps = ["{wheel.name}"], layers = ["hipblas"]')
    files = {"setup.py": setup, "ops.cu": vision.tree()["csrc/nms.cu"], wheel.name: wheel.read_bytes()}
    write_tree(therock.workspace / "ops", files | {"BUILD": declarations})
    therock.run("build", "//ops:built", "//ops:prebuilt", GFX942)
    for name in ("built", "prebuilt"):
        assert [name_of(wheel) for wheel in therock.wheels(f"ops/{name}")] == [f"ops-1-{TAGS}"]

    log = therock.run("build", "//ops:built", GFX942, "--//config:build_number=2", fails=True).stderr
    assert f"requires torch==2.9.1, and torch is 2.9.1.post2{SUFFIX}" in log
    log = therock.run("build", "//ops:prebuilt", GFX942, "--//config:python=3.11", fails=True).stderr
    assert f"cannot install {wheel.name}: it is not for Python 3.11" in log
