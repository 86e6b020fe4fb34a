import os
import shutil
import time

import pytest

from rocm_wheels.base.file_status import status_of
from rocm_wheels.stacks.local_rocm import describe
from tests.support.files import write_tree

COMPILER = ["bin/clang-19", "bin/lld", "bin/rocm.cfg", "lib/libLLVM.so.19.0git", "lib/clang/19/include/stddef.h"]
REST = ["bin/hipcc", "include/hip/hip_runtime.h", "include/hip/amd_detail/device.h", "lib/cmake/hip/hip-config.cmake"]


def install(folder, llvm="lib/llvm", bitcode="lib/llvm/amdgcn/bitcode"):
    names = [*(f"{llvm}/{name}" for name in COMPILER), *REST, f"{bitcode}/ocml.bc", "lib/librocblas.so.4"]
    write_tree(folder, dict.fromkeys(names, "old") | {".info/version": "6.4.3-128\n"})
    (folder / llvm / "bin/clang++").symlink_to("clang-19")
    return folder


@pytest.mark.parametrize(
    ("llvm", "bitcode"),
    [
        ("lib/llvm", "lib/llvm/amdgcn/bitcode"),
        ("lib/llvm", "lib/llvm/lib/clang/19/lib/amdgcn/bitcode"),
        ("llvm", "amdgcn/bitcode"),
    ],
)
def test_each_layout_is_read(tmp_path, llvm, bitcode):
    found = describe(install(tmp_path, llvm, bitcode))
    assert (found["error"], found["llvm"], found["targets"]) == ("", 19, [])
    assert found["sdk"] == {"version": "6.4.3", "llvm": llvm, "bitcode": bitcode}


def test_targets_are_processors(tmp_path):
    info = '{"dist_amdgpu_targets": "gfx942:xnack+;gfx942;gfx1100"}'
    write_tree(install(tmp_path), {"share/therock/dist_info.json": info})
    assert describe(tmp_path)["targets"] == ["gfx1100", "gfx942"]


@pytest.mark.parametrize("name", [*(f"lib/llvm/{name}" for name in [*COMPILER, "amdgcn/bitcode/ocml.bc"]), *REST])
def test_a_change_that_keeps_size_and_time_is_seen(tmp_path, name):
    before, probed = describe(install(tmp_path)), describe(tmp_path, status_of)
    # The clock behind file times moves in steps.
    time.sleep(0.02)
    status = (tmp_path / name).stat()
    (tmp_path / name).write_text("new")
    os.utime(tmp_path / name, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert describe(tmp_path)["fingerprint"] != before["fingerprint"]
    assert describe(tmp_path, status_of) != probed


def test_neither_the_folder_nor_other_files_count(tmp_path):
    first = install(tmp_path / "first")
    (first / "include/hip/again").symlink_to(".")
    second = write_tree(shutil.copytree(first, tmp_path / "second", symlinks=True), {"share/doc/a.md": ""})
    (tmp_path / "link").symlink_to(second)
    assert describe(first)["fingerprint"] == describe(tmp_path / "link")["fingerprint"]
    (second / "lib/librocblas.so.4").write_text("longer")
    assert describe(first)["fingerprint"] != describe(second)["fingerprint"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (".", "no such folder"),
        ("lib/llvm/bin/clang-19", "no compiler"),
        ("lib/llvm/bin/lld", "no lib/llvm/bin/lld"),
        ("lib/llvm/amdgcn", "no device bitcode"),
        ("bin/hipcc", "no bin/hipcc"),
        (".info", "no file .info/version"),
    ],
)
def test_a_missing_part_is_named(tmp_path, name, cause):
    rocm = install(tmp_path / "rocm")
    (rocm / name).rename(tmp_path / "elsewhere")
    found = describe(rocm)
    assert all(part in found["error"] for part in (str(rocm), cause, "Set ROCM_PATH"))


def test_a_compiler_outside_the_folder_is_refused(tmp_path):
    rocm = install(tmp_path / "rocm")
    (rocm / "lib/llvm").symlink_to((rocm / "lib/llvm").rename(tmp_path / "llvm"))
    assert "no compiler" in describe(rocm)["error"]


def test_a_distributions_layout_points_to_the_debian_stack(tmp_path):
    assert "the stack `debian`" in describe(install(tmp_path, llvm="lib/llvm-19"))["error"]
