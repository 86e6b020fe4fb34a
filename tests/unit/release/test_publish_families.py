"""`rocm-wheels publish --per-family`, which keeps an index for each GPU family."""

import json
import shlex

import pytest

from tests.support.gpu_files import LINUX, bundle, library, wheel
from tests.support.installers import install
from tests.support.publishing import (
    CP311,
    DEV,
    PROJECTS,
    RELEASE,
    nightly,
    offered,
    pins_of,
    plain,
    publish,
    refusal,
    wheel_set,
)

GFX110X = ("gfx1100", "gfx1101", "gfx1102", "gfx1103")


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_printed_command_installs_the_familys_wheels_for_this_python(tmp_path, site, installer):
    for family, gfx in {"gfx94X-dcgpu": ["gfx942"], "gfx1100": ["gfx1100"]}.items():
        for tag in (CP311, LINUX):
            wheel_set(tmp_path / "release" / family, nightly(0), gfx, tag)
    run = publish(site, "--per-family", tmp_path / "release")
    assert len(list(site.glob("files/*/triton*.whl"))) == 2
    (command,) = [line for line in run.out.splitlines() if "pip install" in line and "/gfx1100/" in line]
    assert install(installer, tmp_path / "env", *shlex.split(command)[2:]) == dict.fromkeys(PROJECTS, nightly(0))
    assert (tmp_path / "env/torch/gfx").read_text() == "gfx1100"
    assert LINUX in next(tmp_path.glob("env/torch-*/WHEEL")).read_text()
    assert offered(site, "gfx94X-dcgpu") == pins_of(nightly(0))


def test_families_come_from_folders_or_else_from_the_code(tmp_path, site):
    wheel_set(tmp_path / "dist", RELEASE, ["gfx942", "gfx1100"])
    publish(site, "--per-family", tmp_path / "dist")
    assert offered(site, "gfx942") == offered(site, "gfx1100") == pins_of(RELEASE)
    provenance = json.dumps({"version": 1, "gfx": ["gfx942", *GFX110X], "gpu_libraries": []})
    publish(site, "--per-family", wheel(tmp_path / "more", {"a.py": "", "{info}/rocm_provenance.json": provenance}))
    assert sorted(it.parent.name for it in site.glob("*/p")) == ["gfx110X-all", "gfx942"]

    assert "has no GPU code to tell its family" in refusal(site, "--per-family", plain(tmp_path, "a"))
    misplaced = wheel(tmp_path / "gfx110X-dgpu", {"a.so": library(bundle(["gfx1100"]))})
    assert "the folder of gfx110X-dgpu, and lacks gfx1101, gfx1102." in refusal(site, "--per-family", misplaced)
    assert "is spelt gfx110X-all" in refusal(site, "--per-family", plain(tmp_path / "gfx110x-all", "a"))


def test_a_releases_own_names_for_families_are_kept(tmp_path, site):
    wheel_set(tmp_path / "in/rdna", DEV, ["gfx1100", "gfx1151"])
    publish(site, "--per-family", tmp_path / "in")
    publish(site, "--from", site, "--promote=release", f"torchvision=={DEV}")
    assert offered(site, "rdna") == pins_of(DEV, RELEASE)
    for name in ("Files", "my wheels"):
        plain(tmp_path / name / name, "a")
        assert f"{name} cannot name a family" in refusal(site, "--per-family", tmp_path / name)


def test_links_to_one_file_reach_each_family(tmp_path, site):
    triton = plain(tmp_path, "triton")
    for family in ("gfx942", "gfx1100"):
        (tmp_path / "in" / family).mkdir(parents=True)
        (tmp_path / "in" / family / triton.name).symlink_to(triton)
    publish(site, "--per-family", tmp_path / "in")
    assert offered(site, "gfx942") == offered(site, "gfx1100") == {f"triton=={RELEASE}"}
