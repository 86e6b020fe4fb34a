"""`rocm-wheels detect`, on machines that are folders. tests/e2e/test_outside_module.py hands its output to Bazel."""

import os
import shlex
import sys

import pytest

from rocm_wheels.cli import local_gpus
from rocm_wheels.cli.commands import detect
from rocm_wheels.cli.main import main
from tests.support.files import write_tree
from tests.support.gpus import CPU, NPU, rocm_files, rocminfo_script, topology

GFX = "--@rules_rocm//config:gfx="
LOCAL = "--@rules_rocm//config:stack=local"
RADEON = ("gfx1100", "GPU", "gfx1100", "gfx11-generic")
INSTINCT = ("gfx942", "GPU", "gfx942:sramecc+:xnack-", "gfx9-4-generic:sramecc+:xnack-")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Adds files to the machine in tmp_path, and returns the words of the output and the notes."""
    monkeypatch.setattr(detect, "ROOT", tmp_path)
    monkeypatch.chdir(tmp_path)

    def run(files, *arguments, status=0, **variables):
        write_tree(tmp_path, files)
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path)} | variables)
            patch.setattr(sys, "argv", ["rocm-wheels", "detect", *arguments])
            assert main() == status
        output, notes = capsys.readouterr()
        return output if "--rc" in arguments else shlex.split(output), notes

    return run


def under(folder, files):
    return {f"{folder}/{name}": text for name, text in files.items()}


def test_a_machine_with_nothing_gets_no_flags(run):
    flags, notes = run(topology())
    assert flags == []
    assert notes.startswith("ROCm: none found. The default stack needs none.\nGPUs: none found\nName the GPUs")


def test_the_kernel_names_every_gpu_with_no_rocm_and_rocminfo_is_not_run(run, tmp_path):
    files = topology(110000, 90010, 100306, 90402, 90402, 90012) | {"bin/rocminfo": "#!/bin/sh\n: >ran"}
    files[f"{local_gpus.TOPOLOGY}/9/properties"] = "simd_count 4\ngfx_target_version 90006\nvendor_id 4318\n"
    (tmp_path / local_gpus.TOPOLOGY / "10/properties").mkdir(parents=True)
    flags, notes = run(files)
    assert flags == [f"{GFX}gfx1036,gfx1100,gfx90a,gfx90c,gfx942"]
    assert "GPUs: gfx1036, gfx1100, gfx90a, gfx90c, 2 x gfx942\nThe kernel hides 1 of its GPUs" in notes
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("agents", "listing"),
    [
        ([CPU, RADEON, INSTINCT, INSTINCT, NPU], "gfx1100, 2 x gfx942"),
        ([("gfx11-generic", "GPU", "gfx11-generic", "gfx1151")], "gfx1151"),
        ([("gfx12-generic", "GPU", "gfx12-generic")], "gfx12-generic"),
        ([("gfx000", "CPU"), CPU, NPU], "none found"),
    ],
)
def test_rocminfo_is_asked_where_there_is_no_topology(run, agents, listing):
    assert f"GPUs: {listing}\n" in run({"bin/rocminfo": rocminfo_script(*agents)})[1]


def test_rocminfo_names_what_an_old_kernel_cannot(run):
    assert "The kernel is too old to name 1 of its GPUs" in run(topology(None))[1]
    assert run({"bin/rocminfo": rocminfo_script(INSTINCT)})[0] == [f"{GFX}gfx942"]


@pytest.mark.parametrize(
    ("script", "flags", "note"),
    [
        (
            "#!/bin/sh\nprintf '\\033[31mROCk module is NOT loaded\\033[0m\\n'; exit 1",
            [],
            ": ROCk module is NOT loaded\n",
        ),
        ("#!/absent", [], "rocminfo: No such file or directory"),
        ("#!/bin/sh\nprintf '\\377\\a'; kill -9 $$", [], "missing: \\udcff\\x07"),
        (rocminfo_script(RADEON) + "exit 1", [f"{GFX}gfx1100"], "failed, so GPUs may be missing"),
    ],
)
def test_a_rocminfo_that_fails_is_quoted(run, script, flags, note):
    found, notes = run({"bin/rocminfo": script})
    assert found == flags
    assert note in notes


def test_a_rocminfo_that_hangs_is_given_up(run, monkeypatch):
    monkeypatch.setattr(local_gpus, "ROCMINFO_SECONDS", 0.1)
    flags, notes = run({"bin/rocminfo": "#!/bin/sh\n/bin/sleep 600 & wait"})
    assert flags == []
    assert "did not end in 0.1 s" in notes


def test_an_override_adds_its_target_and_hides_no_gpu(run):
    guard = '\n[ -z "$HSA_OVERRIDE_GFX_VERSION$HSA_OVERRIDE_GFX_VERSION_2$ROCR_VISIBLE_DEVICES" ] || exit\n'
    files = {"bin/rocminfo": rocminfo_script(("gfx1031", "GPU")).replace("\n", guard, 1)}
    variables = {
        "HSA_OVERRIDE_GFX_VERSION": "10.3.0",
        "HSA_OVERRIDE_GFX_VERSION_2": "9.0.10",
        "ROCR_VISIBLE_DEVICES": "1",
    }
    flags, notes = run(files, **variables)
    assert flags == [f"{GFX}gfx1030,gfx1031,gfx90a"]
    assert "HSA_OVERRIDE_GFX_VERSION=10.3.0 makes ROCm load code for gfx1030" in notes
    flags, notes = run({}, HSA_OVERRIDE_GFX_VERSION="gfx1030")
    assert flags == [f"{GFX}gfx1031"]
    assert "is 'gfx1030', which ROCm refuses" in notes


def test_targets_that_bazel_would_refuse_are_left_out_with_their_reasons(run, tmp_path):
    served = {"share/therock/dist_info.json": '{"dist_amdgpu_targets": "gfx942;gfx950"}'}
    flags, notes = run(topology(90402, 90500, 100306, 130000) | under("opt/rocm", rocm_files(llvm=19) | served))
    assert flags == [f"{GFX}gfx942", LOCAL, f"--repo_env=ROCM_PATH={tmp_path}/opt/rocm"]
    assert notes.splitlines() == [
        f"ROCm: 7.0.0 in {tmp_path}/opt/rocm",
        "GPUs: gfx1036, gfx1300, gfx942, gfx950",
        "gfx1036 is left out: this ROCm has no libraries for it.",
        "gfx1300 is left out: rules_rocm does not know it. Update rules_rocm, or add it to gpu_table.bzl.",
        "gfx950 is left out: it needs LLVM 20, and this ROCm has LLVM 19.",
    ]


def test_each_place_of_a_rocm_wins_over_those_before_it(run, tmp_path):
    flags, notes = run({"usr/share/hip/version": "HIP_VERSION_MAJOR=6\nHIP_VERSION_MINOR=4\n"})
    assert (flags, notes.splitlines()[0]) == ([], f"ROCm: 6.4 in {tmp_path}/usr")
    assert "The flags leave that ROCm out" in notes
    for folder, arguments, variables in [
        ("opt/rocm-7.2.0", [], {}),
        ("opt/rocm-10.0.0", [], {}),
        ("opt/rocm", [], {}),
        ("on path", [], {"PATH": f"{tmp_path}/on path/bin"}),
        ("home", [], {"ROCM_HOME": "~/home/", "ROCM_PATH": "/absent"}),
        ("given", ["--rocm-path", "./given"], {"ROCM_PATH": "~/home"}),
    ]:
        flags, notes = run(under(folder, rocm_files("10.0.0rc1")), *arguments, **variables)
        assert flags == [LOCAL, f"--repo_env=ROCM_PATH={tmp_path}/{folder}"]
        assert f"ROCm: 10.0.0rc1 in {tmp_path}/{folder}\n" in notes
        assert ("ROCM_PATH is '/absent', which has no" in notes) == (folder == "home")
    assert "--rocm-path is 'absent', which has no .info/version" in run({}, "--rocm-path=absent", status=1)[1]


def test_the_rc_file_states_the_version_and_the_flags(run, tmp_path):
    files = under("opt/rocm", rocm_files() | {"bin/rocminfo": rocminfo_script(RADEON)})
    lines = [f"# ROCm: 7.0.0 in {tmp_path}/opt/rocm", "# GPUs: gfx1100", f"common {GFX}gfx1100", f"common {LOCAL}"]
    assert run(files, "--rc") == ("\n".join([*lines, f"common --repo_env=ROCM_PATH={tmp_path}/opt/rocm\n"]), "")
