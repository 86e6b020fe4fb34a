"""Formats and writes lock files."""

import json
from collections.abc import Mapping
from pathlib import Path

from rocm_wheels.base.files import write_atomically


def one_line_per_file(value: object, indent: str = "") -> str:
    """Writes JSON in which a changed package is one changed line."""
    inner = indent + "  "
    if isinstance(value, Mapping) and value and "sha256" not in value:
        rows = [f"{inner}{json.dumps(key)}: {one_line_per_file(item, inner)}" for key, item in value.items()]
        return "{\n" + ",\n".join(rows) + f"\n{indent}}}" + ("" if indent else "\n")
    if isinstance(value, list) and value and isinstance(value[0], Mapping):
        return "[\n" + ",\n".join(inner + json.dumps(item) for item in value) + f"\n{indent}]"
    return json.dumps(value)


def write_lock(output: Path, text: str) -> None:
    if output.exists() and output.read_bytes() == text.encode():
        print(f"{output} is up to date.")
    else:
        output.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(output, text)
        print(f"Wrote {output}.")
