"""Reads gpu_table.bzl, the one table of GPU names."""

import ast
import functools
from pathlib import Path
from typing import Any


@functools.cache
def _tables() -> dict[str, Any]:
    module = ast.parse(Path(__file__).with_suffix(".bzl").read_text(encoding="utf-8"))
    assignments = (node for node in module.body if isinstance(node, ast.Assign))
    return {ast.unparse(node.targets[0]): ast.literal_eval(node.value) for node in assignments}


def processors_by_machine() -> dict[int, str]:
    return {facts["machine"]: name for name, facts in _tables()["PROCESSORS"].items()}
