import os
import signal

import pytest
from hypothesis import settings

from tests.support.amd_sdk import AmdSdk, compiler_layers
from tests.support.bazel import bazel_in, copy_repository, fresh_cache

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=150)
settings.load_profile("seeded")

# A shell's background job starts with Ctrl-C ignored, and some tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The tests use only servers of their own.
for name in ("ROCM_WHEELS_SHARED_CACHE", "ROCM_WHEELS_SHARED_CACHE_WRITE"):
    os.environ.pop(name, None)


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """Bazel in a copy of this repository, with a compile cache that starts empty."""
    if "ROCM_WHEELS_CACHE" not in os.environ:
        pytest.fail("run these tests through `tools/test pytest`, which gives them a cache folder")
    folder = tmp_path_factory.mktemp("checkout")
    with bazel_in(copy_repository(folder / "rules_rocm"), fresh_cache(folder / "cache")) as bazel:
        yield bazel


@pytest.fixture(scope="session")
def amd_sdk(checkout):
    return AmdSdk(compiler_layers(checkout))
