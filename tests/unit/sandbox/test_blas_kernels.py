"""What a `.python` target does about the GPUs that its root's matrix libraries serve."""

import pytest

from rocm_wheels.base.sdk import Sdk
from rocm_wheels.sandbox.blas_kernels import choose_blas
from rocm_wheels.sandbox.bubblewrap import Sandbox
from tests.support.files import write_tree

SDK = Sdk("7.2.4", "/opt/rocm", "/opt/rocm/llvm/bin", "/opt/rocm/bitcode", "python3", "", [], [])
KERNELS = [
    "rocblas/library/Kernels.so-000-gfx90a-xnack-.hsaco",
    "rocblas/library/TensileLibrary_lazy_gfx942.dat",
    "rocblas/library/TensileLibrary_lazy_gfx1200.dat",
    "hipblaslt/library/TensileLibrary_lazy_gfx90a.dat",
    "hipblaslt/library/gfx1200/Kernels.so-000-gfx1200.hsaco",
    "hipblaslt/library/TensileLibrary_lazy_gfx1201.dat",
]


def choose(rootfs, *targets, kernels=KERNELS):
    write_tree(rootfs / "opt/rocm/lib", dict.fromkeys(kernels, ""))
    return choose_blas(Sandbox(["bwrap"], rootfs, {}), SDK, targets)


@pytest.mark.parametrize("targets", [["gfx90a:xnack-", "gfx1200"], []])
def test_gpus_that_both_libraries_serve_change_nothing(tmp_path, targets):
    choice = choose(tmp_path, *targets)
    assert (choice.environment, choice.warnings) == ({}, [])


def test_torch_takes_rocblas_where_hipblaslt_lacks_a_gpu(tmp_path):
    choice = choose(tmp_path, "gfx90a", "gfx942:sramecc+")
    assert choice.environment["TORCH_BLAS_PREFER_HIPBLASLT"] == "0"
    assert choice.environment["DISABLE_ADDMM_CUDA_LT"] == "1"
    assert choice.warnings == []


def test_the_choice_follows_the_files(tmp_path):
    assert choose(tmp_path, "gfx942", kernels=[*KERNELS, "hipblaslt/library/Kernels_gfx942.co"]).environment == {}


def test_a_gpu_that_both_lack_is_named(tmp_path):
    (warning,) = choose(tmp_path, "gfx942", "gfx950").warnings
    assert "neither rocBLAS nor hipBLASLt has kernels for gfx950 in this ROCm 7.2.4" in warning


def test_a_generic_target_stands_for_its_gpus(tmp_path):
    choice = choose(tmp_path, "gfx12-generic")
    assert choice.environment == {}
    assert [warning.partition(" in this")[0] for warning in choice.warnings] == ["rocBLAS has no kernels for gfx1201"]


def test_a_root_without_the_math_libraries_gets_no_warning(tmp_path):
    assert choose(tmp_path, "gfx950", kernels=["libamdhip64.so"]).warnings == []
