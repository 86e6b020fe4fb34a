"""Precompiles the headers that a recipe names, once for each set of flags that uses them.

Parsing the same headers is most of a PyTorch compile. CMake's own support gives a target one
header and one set of flags, and PyTorch's main target has files of five kinds.
"""

import fcntl
import hashlib
import json
import os
import re

from rocm_wheels.launcher.arguments import find_output, shared_flags
from rocm_wheels.launcher.cache import compile_with_cache
from rocm_wheels.launcher.process import record
from rocm_wheels.launcher.settings import HeaderRule, Settings

_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(define|undef|include)[ \t]*[<\"]?([^\s(>\"]+)", re.M)
# Without times in it, a header that was compiled in another tree is valid and has the same bytes.
_HOW_TO_PRECOMPILE = ("-Xclang", "-fno-pch-timestamp", "-fpch-instantiate-templates")


def precompiled_header_flags(settings: Settings, compiler: str, arguments: list[str], source: str) -> list[str]:
    """Returns the flags that make this compile use a precompiled header, or none."""
    rule = choose_rule(settings["header_rules"], find_output(arguments), source)
    if rule is None:
        return []
    harmless = [f"-D{macro}" for macro in rule["harmless_macros"]]
    flags = [flag for flag in shared_flags(arguments, source) if flag not in harmless]
    name = hashlib.sha256(json.dumps([rule["includes"], flags]).encode()).hexdigest()[:16]
    header = f"{settings['header_folder']}/{name}.hpp"
    os.makedirs(settings["header_folder"], exist_ok=True)
    with open(f"{header}.lock", "w", encoding="utf-8") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not os.path.exists(header):
            with open(header, "w", encoding="utf-8") as file:
                file.writelines(f"#include <{include}>\n" for include in rule["includes"])
            outputs = ["-MD", "-MF", f"{header}.d", "-o", f"{header}.pch"]
            command = [*flags, *_HOW_TO_PRECOMPILE, *outputs, "-x", "c++-header", "-c", header]
            outcome = compile_with_cache(settings, compiler, command, hip=False, quiet=True)
            record(settings, "header", header, outcome)
    return ["-include-pch", f"{header}.pch"] if os.path.exists(f"{header}.pch") else []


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
        with open(source, encoding="utf-8", errors="replace") as file:
            found: list[tuple[str, str]] = _DIRECTIVE.findall(file.read())
    except OSError:
        return []  # clang reports it.
    # A file that is compiled for several processors has a one-line wrapper for each.
    if len(found) == 1 and found[0][1].endswith(".cpp") and found[0][1] != source:
        return _directives(found[0][1])
    return found
