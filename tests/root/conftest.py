"""These tests run the drivers with the real compiler in the real root, without Bazel in between."""

import dataclasses

import pytest

from rocm_wheels.host import Host
from rocm_wheels.records import read_json
from rocm_wheels.requests import BuildRequest
from tests.support.amd_sdk import amd_root_request, debian_layer
from tests.support.bazel import EXAMPLE, GFX942, fresh_cache
from tests.support.projects import Builder


@pytest.fixture(scope="session")
def root_request(checkout):
    checkout.run("build", f"{EXAMPLE}:hip_extension.build_request", GFX942)
    request = checkout.workspace / "bazel-bin/examples/hip_extension/hip_extension.build_request.json"
    root = read_json(BuildRequest, request).root
    layers = [checkout.info("output_base") / layer for layer in root.layers]
    return dataclasses.replace(root, layers=layers, isolation="host-bubblewrap")


@pytest.fixture
def builder(tmp_path, root_request):
    return Builder(tmp_path, root_request, Host(fresh_cache(tmp_path / "cache"), jobs=2))


@pytest.fixture(scope="session")
def system_layer(checkout):
    return debian_layer(checkout, "system")


@pytest.fixture(scope="session")
def amd_root(tmp_path_factory, system_layer, amd_sdk):
    """The base system with AMD's multi-arch wheels, all of them."""
    return amd_root_request(system_layer, amd_sdk.multi_arch(), tmp_path_factory.mktemp("amd_root"))


@pytest.fixture
def amd_builder(tmp_path, amd_root):
    return Builder(tmp_path, amd_root, Host(fresh_cache(tmp_path / "cache"), jobs=2))
