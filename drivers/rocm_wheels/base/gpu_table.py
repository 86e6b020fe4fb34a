"""Reads gpu_table.bzl, the one table of GPU names."""

import ast
import functools
from pathlib import Path
from typing import Any


@functools.cache
def read_literals(name: str) -> dict[str, Any]:
    """Returns the top-level constants of a Starlark file in this folder, by name."""
    module = ast.parse(Path(__file__).with_name(name).read_text(encoding="utf-8"))
    assignments = (node for node in module.body if isinstance(node, ast.Assign))
    return {ast.unparse(node.targets[0]): ast.literal_eval(node.value) for node in assignments}


def processors_by_machine() -> dict[int, str]:
    return {facts["machine"]: name for name, facts in read_literals("gpu_table.bzl")["PROCESSORS"].items()}


@functools.cache
def every_processor() -> dict[str, dict[str, Any]]:
    """Returns all known processors, including those that no stack builds for."""
    table = read_literals("gpu_table.bzl")
    return {**table["PROCESSORS"], **table["OTHER_PROCESSORS"]}


def features_of(processor: str) -> list[str]:
    return list(every_processor().get(processor, {}).get("features", []))


def generic_members() -> dict[str, list[str]]:
    return dict(read_literals("gpu_table.bzl")["GENERIC"])


def processors_by_name() -> dict[str, list[str]]:
    """Maps each target, family and product name to the processors that it stands for."""
    table = read_literals("gpu_table.bzl")
    names: dict[str, list[str]] = {}
    for family, kinds in table["FAMILIES"].items():
        for kind, members in kinds.items():
            for name in (family, f"{family}-all", f"{family}-{kind}", f"{kind}-all"):
                names.setdefault(name, []).extend(members)
    names |= {processor: [processor] for processor in table["PROCESSORS"]}
    for kind in ("PRODUCTS", "OTHER_PRODUCTS", "CHIPS"):
        names |= {name: [processor] for processor, products in table[kind].items() for name in products}
    return names
