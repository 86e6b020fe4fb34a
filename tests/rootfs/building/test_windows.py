"""The drivers for Windows, run on Linux without what Windows lacks. They cross-link real DLLs, and audit them."""

import re
import sys
import tarfile

import pytest

from rocm_wheels.building.aotriton.hand_over import HandOverRequest, hand_over
from rocm_wheels.building.aotriton.prefix import MergeRequest
from rocm_wheels.release.finishing.requests import FinishRequest, ImportRequest, Stamp
from rocm_wheels.sandbox import layout
from tests.stand_ins import windows
from tests.support.bazel import fresh_cache
from tests.support.files import REPOSITORY, write_tree
from tests.support.finishing import members_of, record_in
from tests.support.gpu_files import aks2
from tests.support.windows_machine import VERSION, WORK, WindowsMachine

GFX = ["gfx1100", "gfx1201"]
# AOTriton's names have such letters in place of those that Windows forbids.
IMAGE = "lib/aotriton.images/amd-{}/flash/FONLY__\uff0abf16.aks2"
PACKS = {"gfx1100": "gfx11xx", "gfx1201": "gfx120x"}


@pytest.fixture(scope="module")
def machine(tmp_path_factory, rootfs_request):
    folder = tmp_path_factory.mktemp("w")
    return WindowsMachine(folder, rootfs_request, fresh_cache(folder / "cache"))


def images_from_linux(machine):
    write_tree(machine.disk, {"kernel.hip": "__attribute__((global)) void attn_fwd(float* x) { *x += 1; }"})
    images = {}
    for gfx, pack in PACKS.items():
        options = f"--offload-arch={gfx} --offload-device-only --no-gpu-bundle-output -nogpuinc -nogpulib -c -o code"
        machine.run(["clang", "kernel.hip", *options.split()])
        images[gfx] = machine.new_file(".tar")
        tree = write_tree(machine.new_file(""), {IMAGE.format(pack): aks2([(machine.disk / "code").read_bytes()])})
        with tarfile.open(images[gfx], "w") as tar:
            tar.add(tree, ".")
    hand_over(HandOverRequest("//:images", "0.11.2", "", images), archive := machine.new_file(".tar"))
    return archive


@pytest.fixture(scope="module")
def aotriton(machine):
    library = machine.build("aotriton", machine.prepare("aotriton", windows.AOTRITON), GFX, options={"part": "library"})
    request = MergeRequest("//:aotriton", library, dict.fromkeys(GFX, images_from_linux(machine)))
    machine.drive(
        "building.aotriton.prefix.merge_prefix", request, machine.new_file(""), archive := machine.new_file(".tar")
    )
    return archive


@pytest.fixture(scope="module")
def torch_source(machine):
    return machine.prepare("torch", windows.TORCH)


@pytest.fixture(scope="module")
def torch(machine, torch_source, aotriton):
    return machine.build("torch", torch_source, GFX, archives={"aotriton": aotriton})


def finish(machine, built, library, gfx=GFX, *, fails=False, **changes):
    """Returns the wheel, with its summary beside its folder; or the error."""
    changes |= {"build_record": built.with_suffix(".json"), "stamp": Stamp(f"rocm{VERSION}")}
    request = FinishRequest("//:wheel", built, machine.rootfs, "therock", gfx, [library], "3.13", **changes)
    folder = machine.new_file("")
    outputs = [folder, folder.with_suffix(".txt"), folder.with_suffix(".json")]
    printed = machine.drive("release.finishing.finish.finish_and_report", request, *outputs, fails=fails)
    return printed if fails else next(folder.iterdir())


@pytest.fixture(scope="module")
def finished_torch(machine, torch):
    return finish(machine, torch, "torch/lib/torch_hip.dll", image_processors=GFX)


def test_torch_holds_its_dlls_its_preloads_and_linuxs_images(finished_torch):
    assert finished_torch.name == f"torch-2.9.1+rocm{VERSION}-cp313-cp313-win_amd64.whl"
    members = members_of(finished_torch)
    libraries = ["aotriton_v2.dll", "dl.dll", "liblzma.dll", "libomp140.x86_64.dll", "torch_hip.dll"]
    assert sorted(name for name in members if name.endswith(".dll")) == [f"torch/lib/{it}" for it in libraries]
    assert {f"torch/{IMAGE.format(pack)}" for pack in PACKS.values()} < members.keys()
    assert b"preload_shortnames=['amdhip64', 'hipblas']" in members["torch/_rocm_init.py"]
    assert members["torch/lib/README"] == b"2.9.1\n"
    report = finished_torch.parent.with_suffix(".txt").read_text()
    assert re.search(r"gfx1100 +gfx1201\n(.*\n)* +torch/lib/torch_hip.dll +1 .* 1 ", report), report
    assert WORK not in str(record_in(finished_torch, "rocm_provenance.json"))


def test_the_audit_of_a_dll_finds_a_missing_target(machine, torch):
    error = finish(machine, torch, "torch/lib/torch_hip.dll", [*GFX, "gfx1151"], fails=True)
    assert re.search("failed its audit.*torch_hip.dll.*gfx1151", error, re.S)


def test_vision_builds_against_torch_pins_it_and_both_import(machine, torch, finished_torch):
    built = machine.build("vision", machine.prepare("vision", windows.VISION), GFX, wheels=[torch])
    summaries = [finished_torch.parent.with_suffix(".json")]
    wheel = finish(machine, built, "torchvision/_C*.pyd", dependencies=summaries, siblings=summaries)
    (metadata,) = (content for name, content in members_of(wheel).items() if name.endswith("/METADATA"))
    assert f"Requires-Dist: torch==2.9.1+rocm{VERSION}\n" in metadata.decode()
    request = ImportRequest("//:vision", machine.rootfs, "3.13", [wheel], [finished_torch])
    machine.drive("release.importing.step.check_and_report", request, (report := machine.new_file(".txt")))
    assert report.read_text() == f"installed: {wheel.name}\ninstalled: {finished_torch.name}\nimported: torchvision\n"
    request = ImportRequest("//:vision", machine.rootfs, "3.13", [wheel], [finished_torch], ["torchvision.absent"])
    assert "No module named" in machine.drive("release.importing.step.check_and_report", request, report, fails=True)


def ccache_counts(machine):
    printed = machine.run(["ccache", "--print-stats"], env={"CCACHE_DIR": f"{machine.deep}/rules_rocm/ccache"})
    counts = dict(line.split() for line in printed.splitlines())
    return int(counts["direct_cache_hit"]) + int(counts["preprocessed_cache_hit"]), int(counts["cache_miss"])


def test_a_second_build_takes_its_compiles_from_the_cache(machine, torch_source, torch):
    hits, misses = ccache_counts(machine)
    machine.build("torch", torch_source, ["gfx1151"])
    assert ccache_counts(machine) == (hits + 1, misses)


@pytest.fixture(scope="module")
def many_sources(machine):
    return machine.prepare("pep517", windows.many_sources(1000))


def test_a_thousand_objects_link_from_a_deep_folder_with_a_space(machine, many_sources):
    """The link command would pass Windows' limit of 32,767 characters (Dao-AILab/flash-attention#2519)."""
    assert len(str(machine.deep)) >= 120
    members = members_of(machine.build("pep517", many_sources, []))
    assert int(re.search(r"names take (\d+) characters", machine.log("pep517"))[1]) > 32767
    assert members["many/_C.pyd"].startswith(b"MZ")
    assert len(set(re.findall(r"Reading .*/flash fwd_hdim(\d+)_bf16_causal_\u00e9.obj", machine.log("pep517")))) == 1000


def test_a_work_folder_that_is_too_deep_is_refused_before_any_compile(machine, many_sources):
    """The object files' paths would pass Windows' limit of 259 characters (facebookresearch/xformers#1132)."""
    rootfs = f"{layout.WORK}/".ljust(120, "w")
    error = machine.build("pep517", many_sources, [], fails=True, env={"ROCM_WHEELS_WORK": rootfs})
    length, path = re.search(
        r"longest path has (\d+) characters.* take 259: (.*\.obj)\. Set ROCM_WHEELS_WORK", error
    ).groups()
    assert int(length) == len(path) > 259
    assert re.search(r"hdim\d{3}_", path)
    assert not list(layout.on_host(machine.disk, rootfs).rglob("*.obj"))


def test_the_cache_reads_a_compilers_response_file(machine):
    source = '_Static_assert(sizeof TEXT == sizeof "a \\"b\\" \\\\", "");\n#include <deep.h>\n'
    write_tree(machine.disk, {"my files/a.c": source, "my files/deep.h": ""})
    script = r"""
import subprocess, sys
from rocm_wheels.sandbox.windows.limits import with_response_file
folders = [f"-I{number} {'x' * 100}" for number in range(400)]
argv = ["ccache", "clang-cl", *folders, "-Imy files", r'-DTEXT="a \"b\" \\"', "-c", "my files/a.c", "-Foa.obj"]
for _ in range(2):
    assert len(" ".join(short := with_response_file(argv))) < 100 < 32767 < len(" ".join(argv))
    subprocess.check_call(short)
"""
    hits, misses = ccache_counts(machine)
    environment = {"CCACHE_DIR": f"{machine.deep}/rules_rocm/ccache", "PYTHONPATH": f"{REPOSITORY}/drivers"}
    machine.run([sys.executable, "-c", script], env=environment)
    assert ccache_counts(machine) == (hits + 1, misses + 1)
