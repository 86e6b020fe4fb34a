"""Reads projects.bzl, the one table of the projects whose sources a stack locks."""

from typing import Any

from rocm_wheels.base.gpu_table import read_literals


def projects_with(field: str) -> dict[str, Any]:
    """Returns the field's value for each project that has it, in the table's order."""
    return {name: row[field] for name, row in read_literals("projects.bzl")["PROJECTS"].items() if field in row}
