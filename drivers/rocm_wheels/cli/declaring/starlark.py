"""Writes Starlark as buildifier would format it."""

from collections.abc import Mapping
from dataclasses import dataclass

from rocm_wheels.base.errors import UserError

_INDENT = "    "
_ESCAPES = {ord("\\"): "\\\\", ord('"'): '\\"'} | {code: f"\\{code:03o}" for code in (*range(32), 127)}
# The attributes that buildifier does not sort by name.
_PLACES = {"name": -3, "srcs": -2, "deps": 1}


@dataclass(frozen=True)
class Code:
    """An expression, to be written as it is."""

    text: str


def literal(value: object, indent: str = "") -> str:
    inner = indent + _INDENT
    match value:
        case Code(text):
            return text.replace("\n", "\n" + indent)
        case str():
            if any("\ud800" <= character <= "\udfff" for character in value):
                raise UserError(f"{value!r} is not UTF-8 text, so a Bazel file cannot hold it. Rename or retype it.")
            return f'"{value.translate(_ESCAPES)}"'
        case Mapping():
            rows = [f"{literal(key)}: {literal(item, inner)}" for key, item in sorted(value.items())]
            return _bracketed("{}", rows, indent)
        case list():
            return _bracketed("[]", [literal(item, inner) for item in value], indent)
        case _:
            return repr(value)


def _bracketed(brackets: str, rows: list[str], indent: str) -> str:
    if len(rows) < 2 and "\n" not in "".join(rows):
        return "".join([brackets[0], *rows, brackets[1]])
    return "".join([brackets[0], "\n", *(f"{indent}{_INDENT}{row},\n" for row in rows), indent, brackets[1]])


def call(function: str, attributes: Mapping[str, object]) -> str:
    names = sorted(attributes, key=lambda name: (_PLACES.get(name, 0), name))
    return "".join(
        [f"{function}(\n", *(f"{_INDENT}{it} = {literal(attributes[it], _INDENT)},\n" for it in names), ")\n"]
    )
