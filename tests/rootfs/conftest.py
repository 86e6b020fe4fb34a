"""These tests run the drivers with the real compiler in the real root, without Bazel in between."""

import dataclasses

import pytest

from rocm_wheels.base.host import Host
from rocm_wheels.base.records import read_json
from rocm_wheels.base.requests import BuildRequest
from tests.support.amd_sdk import amd_rootfs_request, system_layers
from tests.support.bazel import EXAMPLE, GFX942, fresh_cache
from tests.support.files import write_tree
from tests.support.finishing import Finisher
from tests.support.projects import Builder


@pytest.fixture(scope="session")
def rootfs_request(checkout):
    checkout.run("build", f"{EXAMPLE}:hip_extension.build_request", GFX942)
    request = checkout.workspace / "bazel-bin/examples/hip_extension/hip_extension.build_request.json"
    rootfs = read_json(BuildRequest, request).rootfs
    layers = [checkout.info("output_base") / layer for layer in rootfs.layers]
    return dataclasses.replace(rootfs, layers=layers, isolation="host-bubblewrap")


@pytest.fixture
def builder(tmp_path, rootfs_request):
    return Builder(tmp_path, rootfs_request, Host(fresh_cache(tmp_path / "cache"), jobs=2, build_gib=1))


@pytest.fixture(scope="session")
def system(checkout):
    return system_layers(checkout)


@pytest.fixture(scope="session")
def amd_rootfs(tmp_path_factory, system, amd_sdk):
    """The base system with AMD's multi-arch wheels, all of them."""
    return amd_rootfs_request(system, amd_sdk.multi_arch(), tmp_path_factory.mktemp("amd_rootfs"))


@pytest.fixture
def amd_builder(tmp_path, amd_rootfs):
    return Builder(tmp_path, amd_rootfs, Host(fresh_cache(tmp_path / "cache"), jobs=2, build_gib=1))


@pytest.fixture(scope="session")
def locked_patchelf(checkout, tmp_path_factory):
    """Puts the patchelf that the rules run on PATH."""
    repository = "+rocm+rocm_repair_runtime"
    checkout.run("fetch", f"--repo=@@{repository}")
    start = checkout.info("output_base") / "external" / repository / "start_program"
    folder = write_tree(tmp_path_factory.mktemp("bin"), {"patchelf": f'#!/bin/sh\nexec "{start}" patchelf "$@"\n'})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(folder), prepend=":")
        yield


@pytest.fixture
def finisher(tmp_path, rootfs_request, locked_patchelf):
    return Finisher(tmp_path, rootfs_request, Host(fresh_cache(tmp_path / "cache"), jobs=2))


@pytest.fixture(scope="module")
def module_finisher(tmp_path_factory, rootfs_request, locked_patchelf):
    folder = tmp_path_factory.mktemp("finisher")
    return Finisher(folder, rootfs_request, Host(fresh_cache(folder / "cache"), jobs=2))


@pytest.fixture
def amd_finisher(tmp_path, amd_rootfs, locked_patchelf):
    return Finisher(tmp_path, amd_rootfs, Host(fresh_cache(tmp_path / "cache"), jobs=2))
