"""Marks the tests that a plain run leaves out, so that CI stays under half an hour on two slow cores."""

import os

import pytest

THOROUGH = bool(os.environ.get("ROCM_WHEELS_THOROUGH"))
thorough = pytest.mark.skipif(not THOROUGH, reason="set ROCM_WHEELS_THOROUGH=1")
