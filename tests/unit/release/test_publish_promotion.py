"""`rocm-wheels publish --promote`, which moves a set to a later channel."""

import zipfile

from tests.support.files import change_in_place
from tests.support.gpu_files import LINUX
from tests.support.installers import install
from tests.support.publishing import (
    DEV,
    PROJECTS,
    RELEASE,
    check_site,
    offered,
    pins_of,
    plain,
    publish,
    refusal,
    wheel_set,
)


def test_promotion_from_site_to_site_keeps_the_code(tmp_path, site):
    built = {gfx: wheel_set(tmp_path / "in" / gfx, DEV, [gfx]) for gfx in ("gfx942", "gfx1100")}
    publish(dev := tmp_path / "dev", "--per-family", tmp_path / "in")
    publish(site, "--per-family", "--from", dev, "--promote=nightly", "--date=2026-02-01", f"torchvision=={DEV}")
    for added in (6, 0):
        run = publish(site, "--per-family", "--from", site, "--promote=release", "torchvision==2.9.dev20260201+rocm7.1")
        assert f": {added} wheels added" in run.out
    assert offered(site, "gfx942") == pins_of("2.9.dev20260201+rocm7.1", RELEASE)

    installed = install("uv", tmp_path / "env", f"--index-url={site.as_uri()}/gfx1100", "torchvision")
    assert installed == dict.fromkeys(PROJECTS, RELEASE)
    assert (tmp_path / "env/torch/kernels.so").read_bytes() == zipfile.Path(
        built["gfx1100"][0], "torch/kernels.so"
    ).read_bytes()
    assert RELEASE in (tmp_path / "env/torch/version.py").read_text()

    assert f"Give one of: {DEV}." in refusal(site, "--from", dev, "torch==2.9")
    assert "Did you mean 'torch'" in refusal(site, "--from", dev, "troch==2.9")
    assert "Write NAME==VERSION" in refusal(site, "--from", dev, "torch>=2")
    change_in_place(next(dev.rglob("triton-*.whl")))
    assert "has been damaged" in refusal(site, "--from", dev, f"triton=={DEV}")


def test_each_system_is_promoted_with_its_own_versions(tmp_path, site):
    plain(tmp_path / "in", "tool", DEV, tag="py3-none-any")
    for tag, triton in {LINUX: "3.5", "cp313-cp313-win_amd64": "3.5.post2"}.items():
        plain(tmp_path / "in", "triton", version := DEV.replace("2.9", triton), tag=tag)
        plain(tmp_path / "in", "torch", DEV, f"triton=={version}", f"tool=={DEV}", tag=tag)
    publish(site, tmp_path / "in")
    assert ": 5 wheels added" in publish(site, "--from", site, "--promote=release", f"torch=={DEV}").out
    assert {"triton==3.5+rocm7.1", "triton==3.5.post2+rocm7.1"} < check_site(
        site.as_uri(), projects=[*PROJECTS, "tool"]
    )
    plain(tmp_path / "in", "triton", DEV)
    assert "Promote one set at a time" in refusal(site, "--promote=release", tmp_path / "in")


def test_half_a_set_is_not_promoted(tmp_path, site):
    wheels = wheel_set(tmp_path, DEV)
    publish(site, *wheels)
    assert f"would still pin triton=={DEV}" in refusal(site, "--promote=release", wheels[0])
