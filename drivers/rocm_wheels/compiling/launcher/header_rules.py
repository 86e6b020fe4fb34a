"""Decides whether a file may be compiled with a recipe's precompiled headers."""

import re

from rocm_wheels.compiling.launcher.settings import HeaderRule

_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(define|undef|include)[ \t]*[<\"]?([^\s(>\"]+)", re.M)


def choose_rule(rules: list[HeaderRule], output: str, source: str) -> HeaderRule | None:
    matching = [rule for rule in rules if re.search(rule["objects"], output)]
    macros = macros_above_includes(source) if matching else set()
    return next((rule for rule in matching if macros <= set(rule["harmless_macros"])), None)


def macros_above_includes(source: str) -> set[str]:
    above: set[str] = set()
    seen: set[str] = set()
    for directive, name in _directives(source):
        if directive == "include":
            above |= seen
        else:
            seen.add(name)
    return above


def _directives(source: str) -> list[tuple[str, str]]:
    try:
        with open(source, encoding="utf-8", errors="surrogateescape") as file:
            found: list[tuple[str, str]] = _DIRECTIVE.findall(file.read())
    except OSError:
        return []  # clang reports it.
    # A file that is compiled for several CPU variants has a one-line wrapper for each, so read the file it includes.
    if len(found) == 1 and found[0][1].endswith(".cpp") and found[0][1] != source:
        return _directives(found[0][1])
    return found
