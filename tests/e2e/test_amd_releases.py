"""The two commands on stand-ins that are shaped as each of the branches that AMD builds, and then pip."""

import zipfile

import pytest

from tests.support.amd_tree import VERSION
from tests.support.bazel import GFX942
from tests.support.installers import install
from tests.support.thorough import thorough
from tests.support.upstream import RELEASED_IMAGE, RELEASES, locked_family

pytestmark = thorough


@pytest.mark.parametrize("branch", ["release/2.12", "release/2.14", "nightly"])
def test_the_set_is_built_and_pip_brings_its_device_package(tmp_path, amd_sdk, branch):
    release = RELEASES[branch]
    with locked_family(tmp_path, amd_sdk, branch) as (bazel, index):
        log = bazel.run("build", "//wheels:pytorch", GFX942).stderr
        wheels = bazel.wheels("wheels/pytorch")
        installed = install("pip", tmp_path / "site", "--no-build-isolation", f"--extra-index-url={index}", *wheels)
        with zipfile.ZipFile(*bazel.wheels("wheels/torch")) as torch:
            assert f"torch/{RELEASED_IMAGE}" in torch.namelist()
    assert "images for" not in log
    assert installed.pop("triton").startswith(f"{release.triton}+git")
    built = {"apex": release.apex, "torch": release.torch, "torchaudio": release.audio, "torchvision": release.vision}
    sdk = ("rocm", "rocm_sdk_core", "rocm_sdk_libraries", "rocm_sdk_device_gfx942")
    assert installed == {name: f"{it}+rocm{VERSION}" for name, it in built.items()} | dict.fromkeys(sdk, VERSION)
