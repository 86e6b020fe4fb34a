"""Identifies which generation of JAX a source tree is. `read` returns a file's text, or "" if it is missing."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.stacks.source_versions import text_reader

# JAX 0.4.36 to 0.9.1, with ROCm's settings in the top .bazelrc.
IN_TREE = "in-tree"
# ROCm/rocm-jax, which builds the two plugins and takes JAX as a dependency.
ROCM_JAX = "rocm-jax"
# JAX 0.9.2 and later, with an rc file for ROCm.
CURRENT = "current"

PLUGIN_FOLDER = "jax_rocm_plugin"
ROCM_RC = "build/rocm/rocm.bazelrc"

_FIXED_NAME = re.compile(r"""["']jax_rocm(\d+)_plugin["']""")
# A file that puts the name together, or searches the installed packages, can serve any ROCm.
_COMPUTED_NAME = re.compile(r"jax_rocm\W|_discovered_rocm")


@dataclass(frozen=True)
class JaxTree:
    generation: str
    version: str
    # Empty if the tree names none.
    bazel_version: str
    # For each file that has a fixed list of the plugin's names, the N of each jax_rocmN_plugin in it.
    plugin_numbers: Mapping[str, Sequence[str]] = field(default_factory=dict)


def identify(read: Callable[[str], str], where: str) -> JaxTree:
    """`where` is the tree's name in messages."""
    if "jax-rocm-plugin" in read(f"{PLUGIN_FOLDER}/build/build.py"):
        generation, workspace, version_file = ROCM_JAX, f"{PLUGIN_FOLDER}/", "pjrt/python/version.py"
    elif "jax-rocm-plugin" in (script := read("build/build.py")):
        generation = CURRENT if ":rocm_release_wheel" in read(ROCM_RC) else IN_TREE
        workspace, version_file = "", "jax/version.py"
    else:
        fault = "its build/build.py cannot build jax-rocm-plugin" if script else "it has no build/build.py"
        raise UserError(
            f"{where} is not a tree of JAX that rules_rocm knows: {fault}. Name the top of jax-ml/jax or ROCm/jax "
            "at 0.4.36 or later, or of ROCm/rocm-jax at 0.6 to 0.9."
        )
    version = re.search(r"""^_version\s*=\s*["'](\d+(?:\.\d+)+)["']""", read(workspace + version_file), re.M)
    if not version:
        raise UserError(f'{workspace}{version_file} of {where} has no line such as `_version = "0.8.0"`. Restore it.')
    bazel = re.search(r"^\s*(\d+\.\d+\.\d+)", read(f"{workspace}.bazelversion"), re.M)
    return JaxTree(generation, version[1], bazel[1] if bazel else "", _plugin_numbers(read, generation))


def _plugin_numbers(read: Callable[[str], str], generation: str) -> dict[str, list[str]]:
    """Reads the loaders that look for the plugin, and the rule that names its wheel."""
    if generation == ROCM_JAX:
        files = [f"{PLUGIN_FOLDER}/pjrt/python/__init__.py"]
    else:
        # Up to 0.6.2, build.py runs a program that takes the number as an argument, and the rule is not used.
        has_rule = "build_gpu_kernels_wheel" not in read("build/build.py")
        files = ["jaxlib/tools/BUILD.bazel"] * has_rule + ["jax_plugins/rocm/__init__.py", "jaxlib/plugin_support.py"]
    found = {}
    for file in files:
        text = read(file)
        if (numbers := _FIXED_NAME.findall(text)) and not _COMPUTED_NAME.search(text):
            found[file] = list(dict.fromkeys(numbers))
    return found


def identify_folder(top: Path) -> JaxTree:
    return identify(text_reader(top), str(top))
