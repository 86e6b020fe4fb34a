"""Writes docs/reference.md from the doc strings of the rules, the module extension, the flags and the commands.

usage: tools/test reference
"""

import ast
import builtins
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rocm_wheels.cli.main import COMMANDS

REPOSITORY = Path(__file__).resolve().parent.parent
PAGE = "docs/reference.md"
_TOP = """# Flags, rules and commands

`tools/test reference` writes this page from the doc strings in the source, so change those and not the page.
The [glossary](concepts/how-it-works.md#glossary) defines the terms.
"""
_FLAGS = """Flags are part of Bazel's cache keys, unlike the
[environment variables](reference/settings.md#environment-variables).
In your own module, write `--@rules_rocm//config:NAME`, unless `rocm-wheels init` set the module up.
A boolean flag accepts `=true` or `=false`."""
_EXTENSION = """```starlark
rocm = use_extension("@rules_rocm//rules_rocm:extensions.bzl", "rocm")
```"""
_COMMANDS = """Run a command as `rocm-wheels NAME ARGUMENTS` after `pip install .`. All but `add`, `build` and `init`
also run as `./bazelw run //:NAME -- ARGUMENTS`. `--help` lists its options."""


class UndocumentedError(Exception):
    pass


@dataclass
class Call:
    """Stands for one of Bazel's own functions, and for what it returns."""

    function: str
    arguments: dict[str, Any] = field(default_factory=dict)

    def __getattr__(self, name: str) -> "Call":
        return Call(name)

    def __call__(self, *_: object, **arguments: object) -> "Call":
        return Call(self.function, arguments)


class StarlarkFile(dict[str, Any]):
    """Evaluates a file's names on demand. Starlark's declarations are Python too, so this needs no Bazel server."""

    def __init__(self, repository: Path, path: Path) -> None:
        super().__init__()
        self.text = path.read_text(encoding="utf-8")
        self.body = ast.parse(self.text).body
        self.statements: dict[str, ast.stmt] = {}
        self.loaded: dict[str, tuple[Path, str]] = {}
        self._repository = repository
        for statement in self.body:
            match statement:
                case ast.FunctionDef(name=name) | ast.Assign(targets=[ast.Name(id=name)]):
                    self.statements[name] = statement
                case ast.Expr(ast.Call(ast.Name("load"), [ast.Constant(str(label)), *names], aliases)):
                    package, _, name = label.partition(":")
                    file = (repository / package[2:] if package else path.parent) / name
                    pairs = [(ast.literal_eval(it), it) for it in names] + [(it.arg, it.value) for it in aliases]
                    if not label.startswith("@"):
                        self.loaded |= {str(alias): (file, ast.literal_eval(own)) for alias, own in pairs}

    def __missing__(self, name: str) -> Any:
        if name in self.statements:
            exec(compile(ast.Module([self.statements[name]], []), name, "exec"), self)
            return self[name]
        if name in self.loaded:
            file, own = self.loaded[name]
            return StarlarkFile(self._repository, file)[own]
        return getattr(builtins, name, Call(name))

    def value(self, expression: ast.expr) -> Any:
        return eval(compile(ast.Expression(expression), "value", "eval"), self)

    def definition(self, name: str) -> tuple["StarlarkFile", ast.FunctionDef]:
        match self.statements.get(name):
            case ast.FunctionDef() as function:
                return self, function
            case ast.Assign(value=ast.Name(id=other)):
                return self.definition(other)
        file, own = self.loaded[name]
        return StarlarkFile(self._repository, file).definition(own)

    def comment_above(self, statement: ast.stmt) -> str:
        lines = self.text.splitlines()[: statement.lineno - 1]
        comment: list[str] = []
        while lines and lines[-1].startswith("#"):
            comment.insert(0, lines.pop().removeprefix("#"))
        return " ".join(comment)


def render(repository: Path = REPOSITORY) -> str:
    def read(path: str) -> StarlarkFile:
        return StarlarkFile(repository, repository / path)

    rules = read("rules_rocm/defs.bzl")
    macros = sorted(name for name in rules.statements if name.islower())
    commands = ((f"`{name}`", _prose(module.__doc__, name)) for name, module in COMMANDS.items())
    parts = [
        _TOP.strip(),
        *("## Flags", _FLAGS, _table(("Flag", "Default", "Values", "Meaning"), _flags(read("config/BUILD.bazel")))),
        *("## Rules", "Load them from `@rules_rocm//rules_rocm:defs.bzl`."),
        *(part for name in macros for part in _macro(name, *rules.definition(name))),
        "## Providers",
        *(part for name in sorted(rules.statements.keys() - macros) for part in _provider(name, rules[name])),
        *("## The module extension", _EXTENSION, *_tags(read("rules_rocm/extensions.bzl")["rocm"])),
        *("## Commands", _COMMANDS, _table(("Command", "Meaning"), commands)),
    ]
    return "\n\n".join(parts) + "\n"


def _flags(file: StarlarkFile) -> Iterator[Sequence[str]]:
    for statement in file.body:
        match statement:
            case ast.Expr(ast.Call(keywords=keywords)) if any(it.arg == "build_setting_default" for it in keywords):
                given = {it.arg: file.value(it.value) for it in keywords}
                flag, default = f"--//config:{given['name']}", given["build_setting_default"]
                yield (
                    f"`{flag}`",
                    "" if default in ("", []) else f"`{str(default).lower()}`",
                    ", ".join(f"`{value}`" for value in given.get("values", ())),
                    _prose(file.comment_above(statement), flag),
                )


def _macro(name: str, file: StarlarkFile, function: ast.FunctionDef) -> Iterator[str]:
    description, _, arguments = (ast.get_docstring(function) or "").partition("\nArgs:\n")
    meanings = dict(re.findall(r"^  ([\w*]+): (.*(?:\n    .*)*)", arguments, re.M))
    signature = function.args
    defaults = [None] * (len(signature.args) - len(signature.defaults)) + [*signature.defaults, *signature.kw_defaults]
    rows = []
    for parameter, default in zip([*signature.args, *signature.kwonlyargs], defaults, strict=True):
        meaning = _prose(meanings.pop(parameter.arg, ""), f"{name}'s {parameter.arg}")
        shown = "required" if default is None else _literal(file.value(default))
        rows.append((f"`{parameter.arg}`", shown, meaning))
    if signature.kwarg:
        rows.append(("others", "", _prose(meanings.pop("**kwargs", ""), f"{name}'s **kwargs")))
    if meanings:
        raise UndocumentedError(f"{name}'s doc string describes {', '.join(meanings)}, which it does not take.")
    yield f"### {name}"
    for paragraph in description.strip().split("\n\n"):
        lines = paragraph.splitlines()
        is_example = lines and all(line.startswith("    ") for line in lines)
        yield paragraph if is_example else _prose(paragraph, name)
    yield _table(("Attribute", "Default", "Meaning"), rows)


def _provider(name: str, provider: Call) -> Iterator[str]:
    yield f"### {name}"
    yield _prose(provider.arguments.get("doc"), name)
    fields = provider.arguments["fields"].items()
    yield _table(("Field", "Holds"), ((f"`{it}`", _prose(doc, f"{name}'s {it}")) for it, doc in fields))


def _tags(extension: Call) -> Iterator[str]:
    for name, tag in sorted(extension.arguments["tag_classes"].items()):
        yield f"### rocm.{name}"
        yield _prose(tag.arguments.get("doc"), f"rocm.{name}")
        rows = [
            (
                f"`{attribute}`",
                "required" if it.arguments.get("mandatory") else _literal(it.arguments.get("default")),
                _prose(it.arguments.get("doc"), f"rocm.{name}'s {attribute}"),
            )
            for attribute, it in tag.arguments["attrs"].items()
        ]
        yield _table(("Attribute", "Default", "Meaning"), rows)


def _literal(value: object) -> str:
    return "" if value is None else f"`{value if isinstance(value, bool) else json.dumps(value)}`"


def _prose(text: str | None, subject: str) -> str:
    if not (line := " ".join((text or "").split())):
        raise UndocumentedError(f"{subject} has no doc string. Write one, or a comment above a flag.")
    line = re.sub(r"docs/(([\w/-]+)\.md(?:#[\w-]+)?)", r"[\2](\1)", line)
    return line[0].upper() + line[1:]


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


if __name__ == "__main__":
    try:
        (REPOSITORY / PAGE).write_text(render(), encoding="utf-8")
    except UndocumentedError as error:
        raise SystemExit(f"error: {error}") from None
