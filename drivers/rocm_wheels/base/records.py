"""Turns JSON and TOML into typed records, naming the place of any mistake."""

import dataclasses
import io
import json
import types
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast, get_args, get_origin, get_type_hints

from rocm_wheels.base.errors import UserError, did_you_mean

MAX_TEXT_BYTES = 16 << 20
_KINDS: dict[type, str] = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    dict: "a table",
    list: "a list",
}

Record = TypeVar("Record")


def read_user_text(path: Path) -> str:
    """Reads a file that a person may have edited: UTF-8, with or without a byte order mark, and with any line ends."""
    with path.open("rb") as file:
        content = file.read(MAX_TEXT_BYTES + 1)
    if len(content) > MAX_TEXT_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_TEXT_BYTES >> 20} MiB. Is it the right file?")
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        byte = f"{error.object[error.start]:#04x} at offset {error.start}"
        raise UserError(f"{path} is not UTF-8 text: it has the byte {byte}. Save it as UTF-8.") from error


def read_code(path: Path) -> str:
    """Reads a project's source file to search it, keeping bytes that are not UTF-8. A missing file is empty."""
    return path.read_text(encoding="utf-8-sig", errors="surrogateescape") if path.is_file() else ""


def read_json(kind: type[Record], path: Path) -> Record:
    try:
        plain = json.loads(read_user_text(path))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}") from error
    return from_plain(kind, plain, str(path))


def to_json(record: Any) -> str:
    return json.dumps(dataclasses.asdict(record), indent=1, default=str) + "\n"


def from_plain(kind: type[Record], plain: object, where: str) -> Record:
    return cast(Record, _convert(kind, plain, where))


def _convert(kind: Any, plain: object, where: str) -> object:
    if dataclasses.is_dataclass(kind):
        return _record(kind, _expect(dict, "a table", plain, where), where)
    if get_origin(kind) is types.UnionType:
        # The only unions are `X | None`.
        return None if plain is None else _convert(get_args(kind)[0], plain, where)
    if get_origin(kind) is Mapping:
        items = _expect(dict, "a table", plain, where).items()
        return {key: _convert(get_args(kind)[1], value, f"{where}: {key}") for key, value in items}
    if get_origin(kind) is Sequence:
        values = _expect(list, "a list", plain, where)
        return [_convert(get_args(kind)[0], value, f"{where}[{i}]") for i, value in enumerate(values)]
    if kind is Path:
        return Path(_expect(str, "a path", plain, where))
    if kind is float and type(plain) is int:
        # Tools such as jq write 2.0 as 2.
        return plain
    return _expect(kind, _KINDS[kind], plain, where)


def _record(kind: Any, plain: dict[str, object], where: str) -> object:
    hints = get_type_hints(kind)
    for key in plain:
        if key not in hints:
            raise UserError(f"{where}: {key!r} is not a known key. {did_you_mean(key, hints)}")
    for field in dataclasses.fields(kind):
        if field.name not in plain and field.default is field.default_factory is dataclasses.MISSING:
            raise UserError(f"{where}: the key {field.name!r} is missing. Add it.")
    return kind(**{key: _convert(hints[key], value, f"{where}: {key}") for key, value in plain.items()})


def _expect(kind: type[Record], description: str, plain: object, where: str) -> Record:
    if not isinstance(plain, kind):
        raise UserError(f"{where} must be {description}, not {plain!r:.80}.")
    return plain
