"""These tests run the Windows drivers on a Python for Windows, under Wine. Only `tools/test windows` collects them."""

import os
from pathlib import Path

import pytest

from tests.wine.support.installing import fresh_wine
from tests.wine.support.steps import Steps
from tests.wine.support.visual_studio import VisualStudio


@pytest.fixture(scope="session")
def wine(tmp_path_factory):
    if "ROCM_WHEELS_CACHE" not in os.environ:
        pytest.fail("run these tests through `tools/test windows`, which gives them a cache folder")
    with fresh_wine(Path(os.environ["ROCM_WHEELS_CACHE"]), tmp_path_factory.mktemp("wine") / "prefix") as running:
        yield running


@pytest.fixture(scope="session")
def studio(wine):
    return VisualStudio(wine)


@pytest.fixture(scope="session")
def steps(wine):
    return Steps(wine)
