"""AMD's SDK in each of its forms, on the base system."""

import os
import runpy
import shutil
import subprocess

import pytest

from rocm_wheels.base.host import Host
from rocm_wheels.base.records import from_plain
from rocm_wheels.base.requests import RootfsRequest
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.sandbox.rootfs import open_rootfs
from tests.support.amd_sdk import FAMILY, amd_rootfs_request
from tests.support.amd_tree import NONCE, VERSION
from tests.support.bazel import fresh_cache
from tests.support.projects import LIBRARY, Builder

CMAKE_PROJECT = {
    "CMakeLists.txt": """
cmake_minimum_required(VERSION 3.21)
project(tiny LANGUAGES CXX HIP)
if(NOT CMAKE_HIP_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "a HIP program does not link")
endif()
find_package(hip REQUIRED)
find_package(hipblas REQUIRED)
add_library(gpu MODULE real.hip)
target_link_libraries(gpu roc::hipblas)
set_target_properties(gpu PROPERTIES SKIP_BUILD_RPATH ON)
""",
    "real.hip": """
#include <hip/hip_runtime.h>
#include <hipblas/hipblas.h>
__global__ void kernel(float* x) { x[threadIdx.x] = sinf(*x); }
extern "C" int answer() { return hipblas_version() + HIP_VERSION_MAJOR; }
""",
}
PRELOAD = f"""
import importlib.metadata, rocm_sdk
rocm_sdk.initialize_process(preload_shortnames=["amdhip64", "hiprtc", "rocm_sysdeps_liblzma", "miopen"])
assert importlib.metadata.version("rocm") == "{VERSION}"
print(open("/proc/self/maps").read())
"""


def builder_for(folder, rootfs):
    return Builder(folder, rootfs, Host(fresh_cache(folder / "cache"), jobs=2, build_gib=1))


def shell(builder, script):
    sandbox = open_rootfs(builder.rootfs, builder.host, label="test", work_gib=0)
    sandbox = sandbox.plus(environment={"PYTHONPATH": builder.rootfs.sdk.site_packages})
    return subprocess.check_output(sandbox.command(["bash", "-ec", script], "/tmp"), text=True)


def test_cmake_builds_real_hip_that_loads(amd_builder):
    script = """
        cmake -GNinja -B b $CMAKE_ARGS; cmake --build b; cp b/libgpu.so out/gpu.so
        python -c 'import ctypes; print(ctypes.CDLL("out/gpu.so").answer())' > out/answer
    """
    built = amd_builder.build(script, CMAKE_PROJECT)
    assert list(built.gpu_code()["gpu.so"]) == ["gfx942"]
    assert built.read("answer") == b"8\n"


@pytest.mark.parametrize("form", ["compiler", "family", "tarball"])
def test_hipcc_compiles_through_each_form(tmp_path, system, amd_sdk, form):
    if form == "compiler":
        files = [file for file in amd_sdk.multi_arch() if "libraries" not in file.name and "device" not in file.name]
    else:
        files = amd_sdk.per_family() if form == "family" else [amd_sdk.tarball()]
    builder = builder_for(tmp_path, amd_rootfs_request(system, files, tmp_path, FAMILY * (form == "family")))
    assert list(builder.build(LIBRARY).gpu_code()["gpu.so"]) == ["gfx942"]
    assert shell(builder, "find /opt -xtype l") == ""
    assert bool(shell(builder, "find /opt/rocm/lib -name libhipblas.so")) == (form != "compiler")
    if form == "tarball":
        for library in ("librocm_sysdeps_liblzma.so.5", "librocm-openblas.so.0"):
            assert library in shell(builder, f"""python3 -c 'import ctypes; print(ctypes.CDLL("{library}"))'""")
    if form == "family":
        assert f"_rocm_sdk_libraries_gfx94X_dcgpu{NONCE}/lib/libMIOpen" in shell(builder, f"python3 -c '{PRELOAD}'")


def test_the_python_package_finds_a_finished_install(amd_builder):
    """The sdist's setup.py fails if it runs, and the command fails where AMD's would write."""
    script = "for a in 'path --root' version targets; do python3 -m rocm_sdk $a; done; realpath /opt/rocm"
    devel = f"/opt/rocm-sdk/_rocm_sdk_devel{NONCE}"
    assert shell(amd_builder, script).split() == [devel, VERSION, "gfx942;gfx1100", devel]
    maps = shell(amd_builder, f"env -u LD_LIBRARY_PATH python3 -c '{PRELOAD}'")
    assert f"_rocm_sdk_core{NONCE}/lib/libhsa-runtime64.so.1" in maps
    assert shell(amd_builder, "touch /opt/rocm/new 2>&1 || true").endswith("Read-only file system\n")


def test_clang_finds_its_files_in_the_devel_tree(amd_builder):
    folder = shell(amd_builder, "env -u LD_LIBRARY_PATH /opt/rocm/llvm/bin/clang++ -print-resource-dir")
    assert folder.startswith(f"/opt/rocm-sdk/_rocm_sdk_devel{NONCE}/")


def test_each_fingerprint_pattern_of_gcc_names_a_file(amd_builder):
    sdk = amd_builder.rootfs.sdk
    rootfs = open_rootfs(amd_builder.rootfs, amd_builder.host, label="test", work_gib=0).rootfs
    assert [name for name in [*sdk.gcc_files, *sdk.gcc.values(), sdk.allocator] if not any(rootfs.glob(name[1:]))] == []


@pytest.fixture
def fetch_local(checkout):
    """Returns a function that has Bazel read the ROCm in a folder, and gives the repository and its facts."""

    def fetch(folder):
        checkout.run("build", "@@+rocm+rocm_local//:layer", f"--repo_env=ROCM_PATH={folder}")
        repository = checkout.info("output_base") / "external/+rocm+rocm_local"
        return repository, runpy.run_path(str(repository / "info.bzl"))

    return fetch


def test_an_installed_rocm_compiles_and_is_keyed_by_its_content(tmp_path, system, amd_sdk, fetch_local):
    repository, facts = fetch_local(amd_sdk.folder())
    assert (facts["ERROR"], facts["LLVM"], facts["TARGETS"]) == ("", 22, ["gfx1100", "gfx942"])
    layer = repository / "layer.json"
    first = layer.read_text()

    rocm = tmp_path / "my röcm"
    assert f"{rocm}: there is no such folder" in fetch_local(rocm)[1]["ERROR"]
    shutil.copytree(amd_sdk.folder(), rocm, symlinks=True)
    assert fetch_local(rocm)[1]["ERROR"] == ""
    assert layer.read_text() == first

    rootfs = RootfsRequest(from_plain(Sdk, facts["SDK"], "SDK"), [*system, layer], "host-bubblewrap")
    builder = builder_for(tmp_path, rootfs)
    assert list(builder.build(LIBRARY).gpu_code()["gpu.so"]) == ["gfx942"]
    assert shell(builder, "touch /opt/rocm/new 2>&1 || true").endswith("Read-only file system\n")

    bitcode = rocm / "lib/llvm/amdgcn/bitcode/ocml.bc"
    status = bitcode.stat()
    bitcode.write_bytes(bitcode.read_bytes()[::-1])
    os.utime(bitcode, ns=(status.st_atime_ns, status.st_mtime_ns))
    fetch_local(rocm)
    assert layer.read_text() != first
    shutil.rmtree(rocm)
