"""Checks a tree of JAX against an SDK, with the code that Bazel's analysis uses: jax_sdks.bzl."""

import dataclasses
import runpy
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.stacks.jax_trees import JaxTree

_RULES = runpy.run_path(str(Path(__file__).with_name("jax_sdks.bzl")))


def rocm_number(sdk: Sdk, tree: JaxTree) -> str:
    """Returns N of jax_rocmN_plugin."""
    return str(_RULES["rocm_number"](sdk.rocm_version, tree.generation))


def check_sdk_serves_tree(tree: JaxTree, stack: str, sdk: Sdk, libraries: Path) -> None:
    """`libraries` is the SDK's folder lib, as seen from outside the sandbox."""
    if error := _RULES["sdk_error"](dataclasses.asdict(tree), stack, sdk.rocm_version, False):
        raise UserError(error)
    if _RULES["has_new_xla"](tree.version) and not any(libraries.glob("librocprofiler-sdk.so*")):
        way_out = (
            "Install AMD's package rocprofiler-sdk, or download the SDK with --//config:stack=therock"
            if stack == "local"
            else "Lock a complete SDK with `./bazelw run //:lock -- --stack therock`"
        )
        raise UserError(
            f"JAX {tree.version} links librocprofiler-sdk.so, which ROCm {sdk.rocm_version} of the `{stack}` stack "
            f"lacks. {way_out}."
        )
