"""Wheels are prepared, built, finished, audited, installed and imported."""

import lzma
import re

import pytest

from rocm_wheels.building.aotriton.hand_over import HandOverRequest, hand_over
from rocm_wheels.building.aotriton.prefix import MergeRequest
from tests.stand_ins import windows
from tests.support.files import tar_bytes, write_wheel
from tests.support.finishing import members_of
from tests.support.gpu_files import aks2, code_object
from tests.support.windows_machine import VERSION
from tests.wine.support import projects
from tests.wine.support.sdk import write_sdk
from tests.wine.support.steps import CHECKOUT, SDK, USER
from tests.wine.support.wine import PYTHON

GFX = ["gfx1100", "gfx1201"]
# AOTriton's names have such letters in place of those that Windows forbids.
IMAGE = "lib/aotriton.images/amd-{}/flash/\uff0abf16.aks2"
IMAGES = {"gfx1100": IMAGE.format("gfx11xx"), "gfx1201": IMAGE.format("gfx120x")}


@pytest.fixture(scope="module", autouse=True)
def sdk(wine, studio, steps):
    write_sdk(wine, studio, steps.folder / SDK)


@pytest.fixture(scope="module")
def aotriton(steps, tmp_path_factory):
    """The library is built here, and the images are handed over from Linux."""
    images = {}
    for gfx, image in IMAGES.items():
        images[gfx] = tmp_path_factory.mktemp("images") / "images.tar"
        images[gfx].write_bytes(lzma.decompress(tar_bytes({image: aks2([code_object(gfx)])})))
    hand_over(HandOverRequest("//:images", "0.11.2", "", images), steps.folder / (handed := steps.new_file(".tar")))
    library = steps.build("aotriton", steps.prepare("aotriton", windows.AOTRITON), GFX, options={"part": "library"})
    request = MergeRequest("//:aotriton", library, dict.fromkeys(GFX, handed))
    steps.drive("building.aotriton.prefix.merge_prefix", request, steps.new_file(""), prefix := steps.new_file(".tar"))
    return prefix


@pytest.fixture(scope="module")
def built_torch(steps, aotriton):
    return steps.build("torch", steps.prepare("torch", projects.TORCH), GFX, archives={"aotriton": aotriton})


@pytest.fixture(scope="module")
def torch(steps, built_torch):
    return steps.finish(built_torch, GFX, ["torch/lib/torch_hip.dll"], image_processors=GFX)


@pytest.fixture(scope="module")
def extension(steps):
    built = steps.build("pep517", steps.prepare("pep517", projects.EXTENSION), GFX)
    return steps.finish(built, GFX, ["own/_C*.pyd"])


def test_torch_passes_the_import_check(steps, torch):
    assert torch.name == f"torch-2.9.1+rocm{VERSION}-cp312-cp312-win_amd64.whl"
    members = members_of(steps.folder / torch)
    assert {"torch/lib/aotriton_v2.dll", *(f"torch/{image}" for image in IMAGES.values())} < members.keys()
    assert members["torch/lib/README"] == b"2.9.1\n"
    assert steps.check_imports(torch) == f"installed: {torch.name}\nimported: torch\n"


def test_vision_builds_from_a_checkout_against_torch(steps, built_torch, torch):
    source = steps.prepare_checkout("vision", "vision", projects.VISION)
    built = steps.build("vision", source, GFX[:1], wheels=[built_torch])
    summaries = [torch.parent.with_suffix(".json")]
    vision = steps.finish(built, GFX[:1], ["torchvision/_C*.pyd"], dependencies=summaries, siblings=summaries)
    assert steps.check_imports(vision, [torch]).endswith(f"installed: {torch.name}\nimported: torchvision\n")


def test_the_import_check_fails_a_wheel_that_does_not_find_rocm(steps, extension):
    """The wheel requires AMD's package, so it must load ROCm's DLLs by itself."""
    members = {name: it for name, it in members_of(steps.folder / extension).items() if name.startswith("own/")}
    wheel = write_wheel(steps.folder / "out", "own", members, requires=["rocm"], tag="cp312-cp312-win_amd64")
    assert "DLL load failed" in steps.check_imports(wheel.relative_to(steps.folder), status=1)


def test_a_failed_build_shows_the_compilers_error(steps):
    source = steps.prepare("pep517", projects.EXTENSION | {"empty.c": "#error the source is wrong"})
    error = steps.build("pep517", source, GFX[:1], status=1)
    assert re.search(r"failed while building:\n +empty.c\(1,2\): error: the source is wrong", error), error
    assert "the source is wrong" in steps.wine.path(re.search("Full log: (.*)", error)[1]).read_text()
    assert "failed" in steps.module("cli.main", "progress", "--once")


def test_an_extension_of_a_thousand_objects_passes_the_import_check(steps, extension):
    assert steps.check_imports(extension) == f"installed: {extension.name}\nimported: own\n"


def test_pip_installs_the_wheels_and_their_dlls_answer(wine, torch, extension):
    wine.run([PYTHON, "-m", "venv", r"C:\user"], env=USER)
    python = r"C:\user\Scripts\python.exe"
    install = [python, "-m", "pip", "install", "--no-index", f"--find-links={SDK}", torch, extension]
    wine.run(install, cwd=CHECKOUT, env=USER)
    # Each of the two has one kernel.
    assert wine.run([python, "-c", "import torch, own; print(torch.hip.answer(), own.answer())"]) == "42 2\n"


def test_the_audit_reads_the_gpu_code_of_a_dll(steps, torch):
    report = steps.module("cli.main", "audit", torch, f"--gfx={','.join(GFX)}")
    assert re.search(r"gfx1100 +gfx1201\n(.*\n)* +torch/lib/torch_hip.dll +1 .* 1 ", report), report
    assert "gfx1151" in steps.module("cli.main", "audit", torch, "--gfx=gfx1151", status=1)
