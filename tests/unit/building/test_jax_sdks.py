"""Which trees of JAX an SDK can build, as their files tell before a build and their loaders after it."""

import subprocess
import sys

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.stacks.jax_sdks import check_sdk_serves_tree
from rocm_wheels.stacks.jax_trees import identify
from tests.stand_ins.jax import Archive, jax_tree, rocm_jax_tree
from tests.support.files import REPOSITORY, write_tree

ARCHIVE = Archive("https://upstream.invalid/a.tar", "")
LOADER, SUPPORT, RULES = "jax_plugins/rocm/__init__.py", "jaxlib/plugin_support.py", "jaxlib/tools/BUILD.bazel"
NAMED_60 = {RULES: 'jax_wheel(name = "jax_rocm_plugin_wheel", wheel_name = "jax_rocm60_plugin")'}
V0_5 = jax_tree("in-tree", ARCHIVE) | NAMED_60
# From 0.7.1 on, build.py builds the rule's target.
V0_8 = jax_tree("current", ARCHIVE, version="0.8.0", plugins=("7", "60")) | NAMED_60 | {"build/rocm/rocm.bazelrc": ""}
V0_11_1 = jax_tree("current", ARCHIVE)
# AMD's branch has mended the plugin's loader, but not jaxlib's.
V0_11_0 = jax_tree("current", ARCHIVE, version="0.11.0", plugins=("7", "60")) | {LOADER: V0_11_1[LOADER]}
ROCM_JAX = rocm_jax_tree(ARCHIVE, ARCHIVE)
COMPUTED = V0_11_1 | {
    LOADER: V0_11_1[LOADER] + "more = f'jax_rocm{major}_plugin'",
    SUPPORT: V0_11_1[SUPPORT] + "more = _discovered_rocm_plugin_module_names()",
}


def check(tree, rocm, libraries, stack="local"):
    sdk = Sdk(rocm, "/opt/rocm", "", "", "", "", [], [])
    check_sdk_serves_tree(identify(lambda file: tree.get(file, ""), "the tree"), stack, sdk, libraries)


@pytest.fixture
def libraries(tmp_path):
    return write_tree(tmp_path, {"librocprofiler-sdk.so.1": ""})


@pytest.mark.parametrize(
    ("tree", "rocm"),
    [
        (V0_5, "6.4.3"),
        (jax_tree("in-tree", ARCHIVE, plugins=("7", "60")) | NAMED_60, "7.0.2"),
        (V0_8, "6.4.3"),
        (ROCM_JAX, "7.0.2"),
        (V0_11_0, "7.1.0"),
        (V0_11_1, "7.13.0a20260630"),
        (V0_11_1, "10.1.0"),
        (COMPUTED, "11.0.0"),
    ],
)
def test_a_tree_that_knows_the_sdk_is_accepted(libraries, tree, rocm):
    check(tree, rocm, libraries)


@pytest.mark.parametrize(
    ("tree", "rocm", "reason", "ref"),
    [
        (V0_5, "7.0.2", f"{LOADER} knows only jax_rocm60_plugin, and not jax_rocm7_plugin", "rocm-jax-v0.8.0"),
        (V0_8, "7.2.0", f"{RULES} knows only jax_rocm60_plugin, and not jax_rocm7_plugin", "rocm-jaxlib-v0.11.1"),
        (V0_11_0, "10.1.0", f"{SUPPORT} knows only jax_rocm7_plugin and jax_rocm60_plugin", "rocm-jaxlib-v0.11.1"),
        (ROCM_JAX, "10.1.0", "pjrt/python/__init__.py knows only", "rocm-jaxlib-v0.11.1"),
        (V0_11_1, "7.0.2", "its XLA needs ROCm 7.1 or later", "rocm-jax-v0.8.0"),
        (V0_11_1, "6.4.3", "its XLA needs ROCm 7.1 or later", "rocm-jaxlib-v0.5.0"),
    ],
)
def test_any_other_is_refused_with_the_command_for_a_release_that_does(libraries, tree, rocm, reason, ref):
    command = f"./bazelw run //wheels:jax.lock --//config:stack=therock -- --ref {ref}`"
    with pytest.raises(UserError, match=f"with ROCm {rocm}: .*{reason}.*{command}"):
        check(tree, rocm, libraries, "therock")


def test_only_a_tree_that_links_the_profiler_needs_it(tmp_path):
    check(V0_5, "6.4.3", tmp_path)
    with pytest.raises(UserError, match=r"JAX 0\.11\.1 links librocprofiler-sdk\.so.*Install AMD's package"):
        check(V0_11_1, "7.2.0", tmp_path)


@pytest.mark.parametrize(
    ("loader", "support", "error"),
    [
        (V0_11_1, V0_11_1, ""),
        (V0_5, V0_11_1, "jax_plugins.xla_rocm10 does not find jax_rocm10_plugin"),
        (V0_11_1, V0_11_0, "jaxlib does not find jax_rocm10_plugin"),
    ],
)
def test_the_last_check_of_the_set_runs_both_loaders(tmp_path, loader, support, error):
    site = dict.fromkeys(["jax.py", "jax_rocm10_plugin/rocm_plugin_extension.py", "jax_rocm10_plugin/_linalg.py"], "")
    site |= {
        "jax_plugins/xla_rocm10/__init__.py": loader[LOADER],
        SUPPORT: support[SUPPORT],
        "pjrt-1.dist-info/METADATA": "Name: pjrt\n",
        "pjrt-1.dist-info/entry_points.txt": "[jax_plugins]\nxla_rocm10 = jax_plugins.xla_rocm10\n",
    }
    result = subprocess.run(
        [sys.executable, "-S", REPOSITORY / "rules_rocm/private/jax/check_loader.py"],
        env={"PYTHONPATH": str(write_tree(tmp_path, site))},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (result.stderr.partition(",")[0], bool(result.returncode)) == (error, bool(error))
