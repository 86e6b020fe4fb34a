"""Reads gpu_table.bzl, the one table of GPU names."""

import ast
import functools
from pathlib import Path
from typing import Any


@functools.cache
def read_literals(name: str) -> dict[str, Any]:
    """Returns what a Starlark file in this folder assigns."""
    module = ast.parse(Path(__file__).with_name(name).read_text(encoding="utf-8"))
    assignments = (node for node in module.body if isinstance(node, ast.Assign))
    return {ast.unparse(node.targets[0]): ast.literal_eval(node.value) for node in assignments}


def processors_by_machine() -> dict[int, str]:
    return {facts["machine"]: name for name, facts in read_literals("gpu_table.bzl")["PROCESSORS"].items()}
