"""Reads and writes lock files. They are checked by the code that Bazel checks them with: lock_checks.bzl."""

import json
import runpy
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.base.files import write_atomically
from rocm_wheels.base.projects import projects_with
from rocm_wheels.base.records import read_user_text

# These stand for the Starlark built-ins that the checks use, and for what they load.
_STARLARK = {
    "json": SimpleNamespace(encode=json.dumps),
    "struct": SimpleNamespace,
    "type": lambda value: "string" if isinstance(value, str) else type(value).__name__,
    "load": lambda *_: None,
    "PROJECTS": projects_with("repository"),
    "did_you_mean": lambda value, known: "".join(f"Did you mean {it}? " for it in get_close_matches(value, known, 1)),
}
_CHECKS = runpy.run_path(str(Path(__file__).with_name("lock_checks.bzl")), _STARLARK)

FORMAT: int = _CHECKS["FORMAT"]


def decode_lock(path: Path, way_out: str) -> Any:
    try:
        return json.loads(read_user_text(path))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}). {way_out}") from error


def check_lock(lock: object, path: Path, way_out: str, stack: str, system: str = "linux") -> None:
    if mistakes := _CHECKS["find_mistakes"](lock, stack, system):
        raise UserError(f"{path}: {printable(mistakes[0])} {way_out}")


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
