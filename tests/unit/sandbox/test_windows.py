"""The plans for Windows, and the parts of its drivers that need no compiler."""

import dataclasses
import os
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.base.requests import PrepareRequest, RootfsRequest
from rocm_wheels.building.aotriton.hand_over import HandOverRequest, describe, hand_over
from rocm_wheels.building.source import prepare_source
from rocm_wheels.building.windows.site import open_site
from rocm_wheels.recipes.plan import Unpacked, Wheel
from rocm_wheels.recipes.windows.project import Project, load_recipe
from rocm_wheels.sandbox.windows.machine import Machine
from rocm_wheels.sandbox.windows.places import Places, work_root
from rocm_wheels.sandbox.windows.trees import unpack_tree
from rocm_wheels.sandbox.windows.venv import Venv
from rocm_wheels.stacks.checkouts.main import manifest
from tests.stand_ins import aotriton, audio, torch, triton, windows
from tests.support.files import tar_bytes, write_tree, write_wheel
from tests.support.git import commit_all
from tests.support.index import tiny_release
from tests.support.windows_machine import DIST_INFO, windows_sdk

OPENMP = "libomp140.x86_64.dll"
MSVC = dict.fromkeys(["INCLUDE", "LIB", "VCToolsInstallDir", "VCToolsRedistDir", "VCToolsVersion"], "VC")


def plan_of(recipe, tree, folder, redistributables=(f"x64/{OPENMP}", f"onecore/x64/{OPENMP}"), **changes):
    places, top = Places(folder / "w"), folder / "sdk/_rocm_sdk_devel"
    write_tree(places.source, tree)
    write_tree(top.parent, {"rocm_sdk/_dist_info.py": DIST_INFO, "_rocm_sdk_core/bin/amdhip64_7.dll": ""})
    project = Project(
        sdk=windows_sdk(rocm_path=str(top), llvm_bin=f"{top}/lib/llvm/bin", site_packages=str(top.parent)),
        gfx=["gfx1100", "gfx1201"],
        env={},
        config_settings={},
        source=places.source,
        sdk_folder=top,
        places=places,
        python="python.exe",
        site_packages=places.venv,
        redistributables=write_tree(folder / "redist", dict.fromkeys(redistributables, "")),
    )
    return load_recipe(recipe).build(dataclasses.replace(project, **changes))


def test_scikit_build_core_is_made_to_keep_each_dll_that_torch_needs(tmp_path):
    plan = plan_of(
        "torch",
        torch.tree("scikit-build-core"),
        tmp_path,
        libuv=write_tree(tmp_path / "uv", {"bin/uv.dll": ""}),
        archives={"aotriton": Unpacked("aotriton.tar", "C:/rw/u")},
        wheels={"triton": Wheel("3.5.1", "")},
    )
    names = [OPENMP, "uv.dll", "aotriton_v2.dll", "dl.dll", "liblzma.dll"]
    assert plan.required_members == ["torch/_rocm_init.py", *(f"torch/lib/{name}" for name in names)]
    *copies, build = plan.commands
    assert [copy[-1] for copy in copies] == plan.required_members[1:]
    assert copies[0][-2] == f"{tmp_path}/redist/x64/{OPENMP}"
    assert {f"--config-setting=wheel.force-include.{it}={it}" for it in plan.required_members} < set(build)
    assert "--skip-dependency-check" in build
    assert plan.environment["PYTORCH_EXTRA_INSTALL_REQUIREMENTS"] == "rocm[libraries]==7.13.0|triton==3.5.1"
    assert (plan.environment["USE_GLOO"], plan.environment["PYTORCH_ROCM_ARCH"]) == ("ON", "gfx1100;gfx1201")


def test_triton_gets_msvc_its_own_llvm_and_nothing_of_rocm(tmp_path):
    archives = {"llvm": Unpacked(triton.llvm_name(), "C:/rw/llvm"), "json": Unpacked("include.zip", "C:/rw/json")}
    environment = plan_of("triton", triton.tree(), tmp_path, archives=archives).environment
    assert (environment["CXX"], environment["TRITON_WHEEL_NAME"]) == ("cl", "triton")
    assert (environment["LLVM_SYSPATH"], environment["LLVM_LIBRARY_DIR"]) == ("C:/rw/llvm", "C:/rw/llvm/lib")
    assert "_rocm_sdk" not in str(environment)


@pytest.mark.parametrize(
    ("recipe", "tree"), [("audio", audio.tree()), ("torch", torch.tree()), ("aotriton", windows.AOTRITON)]
)
def test_a_plan_has_clang_cl_and_nothing_of_linuxs_root(tmp_path, recipe, tree):
    plan = plan_of(recipe, tree, tmp_path)
    assert plan.environment["CXX"].endswith("/lib/llvm/bin/clang-cl.exe")
    assert plan.environment["DISTUTILS_USE_SDK"] == "1"
    assert {command[0] for command in plan.commands} <= {"cmake", "python.exe"}
    words = [*plan.environment.values(), *(word.rpartition("=")[2] for it in plan.commands for word in it)]
    assert not [word for word in words if word.startswith("/") and not word.startswith(str(tmp_path))]


@pytest.mark.parametrize(
    ("recipe", "tree", "changes", "message"),
    [
        ("torch", torch.tree(), {"redistributables": []}, f"torch needs {OPENMP}"),
        ("torch", torch.tree(), {"libuv": Path("absent")}, "there is no absent/bin/uv.dll"),
        ("aotriton", aotriton.aotriton_tree("0.10b"), {}, "AOTriton 0.10.0 does not build on Windows"),
        ("aotriton", aotriton.aotriton_tree(), {}, "needs dlfcn-win32 at third_party/dlfcn-win32"),
    ],
)
def test_a_plan_that_cannot_work_is_refused(tmp_path, recipe, tree, changes, message):
    with pytest.raises(UserError, match=message):
        plan_of(recipe, tree, tmp_path, **changes)


def machine_with(folder, ninja="1.13.1", **variables):
    write_tree(folder, {"cmake": "#!/bin/sh", "ninja": f"#!/bin/sh\necho {ninja}", "python": "#!/bin/sh\nexit 9"})
    return Machine(Host(folder, environment=MSVC | {"PATH": str(folder), "VSCMD_ARG_TGT_ARCH": "x64"} | variables))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ninja": "1.11.1.git.kitware.jobserver-1"}, "is ninja 1.11.1.*Put 1.13.1 or later"),
        ({"ninja": "1.13.0"}, "is ninja 1.13.0"),
        ({"PATH": "absent"}, "needs cmake, and PATH has none"),
        ({"INCLUDE": ""}, "it lacks INCLUDE. Start Bazel with bazelw.cmd"),
        ({"VSCMD_ARG_TGT_ARCH": "x86"}, "is for 'x86'"),
    ],
)
def test_a_machine_that_would_fail_late_is_refused(tmp_path, changes, message):
    assert machine_with(tmp_path).compiler_environment()["PATH"].startswith("VC/bin/Hostx64/x64")
    with pytest.raises(UserError, match=message):
        machine_with(tmp_path, **changes).compiler_environment()


def test_the_python_of_the_wheel_is_found_behind_one_that_fails(tmp_path):
    machine = machine_with(tmp_path, PATH=os.pathsep.join([str(tmp_path), os.path.dirname(sys.executable)]))
    assert os.path.samefile(machine.python("python3.13"), sys.executable)
    with pytest.raises(UserError, match=r"a 64-bit Python 3\.11"):
        machine.python("python3.11")


@pytest.mark.parametrize("name", ["my work", "b\u00fcro", "a&b"])
def test_a_work_folder_that_upstream_cannot_quote_is_refused(tmp_path, name):
    with pytest.raises(UserError, match="Set ROCM_WHEELS_WORK to a short absolute path"):
        work_root(machine_with(tmp_path, ROCM_WHEELS_WORK=str(tmp_path / name)))
    assert not (tmp_path / name).exists()


def test_a_wheel_for_linux_is_not_installed(tmp_path):
    venv = Venv(tmp_path, tmp_path / "site", tmp_path / "python", [3, 13])
    venv.install(write_wheel(tmp_path, "a", {"a.py": ""}, tag="cp311-abi3-win_amd64"))
    assert (tmp_path / "site/a.py").is_file()
    with pytest.raises(UserError, match=r"not for Python 3\.13 on Windows"):
        venv.install(write_wheel(tmp_path, "b", {"b.py": ""}, tag="cp313-cp313-linux_x86_64"))


def test_links_become_copies(tmp_path):
    links = {
        "chain": "into",
        "into": "sub/file",
        "folder": "sub",
        "sub/self": ".",
        "none": "absent",
        "a": "b",
        "b": "a",
    }
    first = {f"top/{name}": ("link", target) for name, target in links.items()} | {"top/own": "own"}
    write_tree(
        tmp_path, {"1.tar": tar_bytes(first), "2.tar": tar_bytes({"sub/file": "text", "sub/up": ("link", "../own")})}
    )
    unpack_tree([tmp_path / "1.tar", tmp_path / "2.tar"], tree := tmp_path / "tree")
    assert not [path for path in tree.rglob("*") if path.is_symlink()]
    assert {str(path.relative_to(tree)): path.read_text() for path in tree.rglob("*") if path.is_file()} == {
        **dict.fromkeys(["chain", "into", "folder/file", "sub/file"], "text"),
        **dict.fromkeys(["own", "folder/up", "sub/up"], "own"),
    }


def test_git_applies_patches_even_inside_a_repository(tmp_path):
    diff = "diff --git a/a.txt b/a.txt\n--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-old\n+new"
    commit_all(write_tree(tmp_path, {"a.txt": "old\n", "fix.patch": diff}))
    variables = {"PATH": os.path.dirname(shutil.which("git")), "ROCM_WHEELS_WORK": f'"{tmp_path}/rw"'}
    host, rootfs = Host(tmp_path / "cache", environment=variables), RootfsRequest(windows_sdk(), [], "none")
    request = PrepareRequest(
        "//:a", "pep517", rootfs, [], {"a.txt": tmp_path / "a.txt"}, "", [], [tmp_path / "fix.patch"]
    )
    prepare_source(request, host, output := tmp_path / "out.tar")
    with tarfile.open(output) as tar:
        assert tar.extractfile("./a.txt").read() == b"new\n"
    with pytest.raises(UserError, match=r"the patch fix\.patch does not fit"):
        prepare_source(dataclasses.replace(request, patches=[*request.patches] * 2), host, output)
    with pytest.raises(UserError, match="the isolation bubblewrap, which Windows lacks"):
        prepare_source(
            dataclasses.replace(request, rootfs=dataclasses.replace(rootfs, isolation="bubblewrap")), host, output
        )


def test_a_folder_that_is_still_in_use_does_not_fail_a_finished_step(tmp_path, monkeypatch):
    def in_use(path):
        raise PermissionError(path)

    host = Host(tmp_path / "cache", environment={"ROCM_WHEELS_WORK": str(tmp_path / "rw")})
    rootfs = RootfsRequest(windows_sdk(), [], "none")
    with open_site(rootfs, host, label="//:a", purpose="build", output=tmp_path / "a.zip") as step:
        monkeypatch.setattr("rocm_wheels.building.windows.site.remove_tree", in_use)
    assert step.workspace.status().phase == "finished"


def test_a_checkout_is_copied_without_its_links(tmp_path):
    checkout = write_tree(tmp_path / "vision", {"version.txt": "0.24.1", "torchvision/__init__.py": ""})
    (checkout / "torchvision/version").symlink_to("../version.txt")
    manifest(checkout, "vision", listing := tmp_path / "manifest.json", tmp_path / "memory")
    request = PrepareRequest("//:a", "vision", RootfsRequest(windows_sdk(), [], "none"), [], {}, "", [], [])
    host = Host(tmp_path / "cache", environment={"ROCM_WHEELS_WORK": str(tmp_path / "rw")})
    prepare_source(dataclasses.replace(request, manifest=listing, anchor=listing), host, tmp_path / "out.tar")
    with tarfile.open(tmp_path / "out.tar") as tar:
        assert tar.getmember("./torchvision/version").isfile()
        assert tar.extractfile("./torchvision/version").read() == b"0.24.1"


def test_an_archive_of_no_images_is_sound_and_another_file_is_refused(tmp_path):
    hand_over(HandOverRequest("//:images", "0.11.2", "abc", {}), archive := tmp_path / "images.tar")
    assert describe(archive) == {"commit": "abc", "processors": [], "version": "0.11.2"}
    for content in (b"", b"PK\3\4", archive.read_bytes().replace(b'"format": 1', b'"format": 2')):
        archive.write_bytes(content)
        with pytest.raises(UserError, match="is not an archive of images in format 1"):
            describe(archive)


def test_the_line_for_user_bazelrc_has_no_backslash(run_lock, tmp_path):
    tiny_release(folder := tmp_path / "in\\wheels")
    run_lock("--find-links", folder)
    assert f"common --repo_env=ROCM_WHEELS_INDEX={folder.as_uri()}\n" in run_lock.printed


def test_each_system_locks_its_own_wheels_of_one_index(run_lock, tmp_path):
    tiny_release(tmp_path / "dist", "7.14.0")
    for platform in ("linux_x86_64", "win_amd64"):
        tiny_release(tmp_path / "dist", targets=["gfx1100"], platform=platform)
    sdk = run_lock("--find-links=dist", "--system=windows")["sdk"]
    assert (sdk["version"], sdk["targets"]) == ("7.13.0", ["gfx1100"])
    assert all(file["file"].endswith("-win_amd64.whl") for file in [*sdk["compiler"][1:], *sdk["math"]])
    assert run_lock("--find-links=dist")["sdk"]["version"] == "7.14.0"
    for arguments, message in [
        (["--system=windows", "--find-links=dist", "--gfx=MI300X"], "every part for Windows"),
        (["--system=windows", "--tarball=sdk.tar.gz"], "only through AMD's wheels"),
        (["--system=windows", "--source=apex=main"], "apex cannot be built on Windows"),
        (["--find-links=dist", "--output=third_party/windows/lock.json"], '"linux". Change --system'),
    ]:
        assert message in run_lock(*arguments, fails=True)
