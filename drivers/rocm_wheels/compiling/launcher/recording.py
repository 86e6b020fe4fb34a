"""Records a build's compiles without running them, so that shards can run them later.

Each compile writes a placeholder: an empty object file, followed by the name of the recorded step. Archivers, linkers
and installers accept it as an object, so the build system carries on and generates its sources.

Whatever is linked from placeholders is a placeholder too. If the build runs such a program, for example a code
generator, the real program (its "twin") is built on the spot and run instead.
"""

import fcntl
import functools
import hashlib
import json
import mmap
import os
import re
import shlex
import sys
from typing import Any, TypedDict

from rocm_wheels.compiling.launcher.arguments import DEVICE_ONLY, find_output, find_sources, object_of, with_previous
from rocm_wheels.compiling.launcher.compile import compile_file, plan_passes
from rocm_wheels.compiling.launcher.process import run
from rocm_wheels.compiling.launcher.replay import run_in_children
from rocm_wheels.compiling.launcher.settings import Settings

# Given in place of a compiler's name, to run a placeholder program's twin. The next argument names its link step.
RUN_TWIN = "--run-twin"

_MARK = b"\0rocm-wheels-placeholder:"
_NAME_LENGTH = 32
_NAMED_STEP = re.compile(_MARK + b"([0-9a-f]{%d})" % _NAME_LENGTH)
_MAKES_NO_OBJECT = {"-E", "-M", "-MM", "-S", "-###", "-fsyntax-only", "-emit-llvm", "--version", DEVICE_ONLY}
# The configure checks of setuptools, Autoconf and Meson. They must really run, since the build needs the answer.
_CHECKS = re.compile(r"^/tmp/|/conftest\.\w+$|/meson-private/")
# A compile with these flags is not sent to a shard, which would lack the project's own precompiled header.
_USES_OWN_HEADER = {"-include-pch", "-Winvalid-pch"}
_START_TWIN = "int execv(const char*, char**);\nint main(int count, char** argv) {{ return execv({script}, argv); }}\n"


class Step(TypedDict):
    """A compile or a link, in RECORDING/NAME.json."""

    tool: str
    arguments: list[str]
    folder: str
    environment: dict[str, str]
    # The fields of each Pass that is worth running elsewhere.
    passes: list[dict[str, Any]]


def leave_placeholder(settings: Settings, tool: str, arguments: list[str]) -> bool:
    """Returns False for a call that must run for real."""
    sources = find_sources(arguments)
    is_own_file = len(sources) == 1 and os.path.isfile(sources[0]) and not _CHECKS.search(os.path.abspath(sources[0]))
    if _MAKES_NO_OBJECT.intersection(arguments):
        return False
    if "-c" in arguments:
        if not is_own_file or not object_of(arguments).endswith(".o"):
            return False
        _record_compile(settings, tool, arguments)
    elif _placeholders_in(arguments):
        _record_link(settings, tool, arguments)
    else:
        return False
    return True


def _record_compile(settings: Settings, tool: str, arguments: list[str]) -> None:
    passes = [] if _USES_OWN_HEADER.intersection(arguments) else plan_passes(settings, tool, arguments)
    name = _save(settings, tool, arguments, [one._asdict() for one in passes])
    output = object_of(arguments)
    _write(output, _empty_object(settings) + _MARK + name.encode())
    if {"-MD", "-MMD"}.intersection(arguments):
        named = dict(with_previous(arguments))
        rule = f"{named.get('-MT', output)}: {find_sources(arguments)[0]}\n"
        _write(named.get("-MF", f"{os.path.splitext(output)[0]}.d"), os.fsencode(rule))


def _record_link(settings: Settings, tool: str, arguments: list[str]) -> None:
    """Links for real where it can, so that the result has the RUNPATH that an installer expects."""
    name = _save(settings, tool, arguments, [])
    output = find_output(arguments) or "a.out"
    start = [] if {"-shared", "-r"}.intersection(arguments) else [_starter(settings, name)]
    link = [settings["compilers"][tool], *start, *arguments, "-Wl,--unresolved-symbols=ignore-all"]
    if run(settings, link, quiet=True).status:
        _write(output, _empty_object(settings))
        if start:
            run(settings, [settings["compilers"][tool], *start, "-o", output])
    with open(output, "ab") as file:
        file.write(_MARK + name.encode())


def _starter(settings: Settings, name: str) -> str:
    """Returns an object whose `main` starts the launcher again, to call run_twin."""
    stem = f"{settings['recording']}/{name}"
    launcher = sys.orig_argv[: len(sys.orig_argv) - len(sys.argv) + 2]
    _write(f"{stem}.sh", f'#!/bin/sh\nexec {shlex.join([*launcher, RUN_TWIN, name])} "$@"\n'.encode())
    os.chmod(f"{stem}.sh", 0o755)
    _write(f"{stem}.c", _START_TWIN.format(script=json.dumps(f"{stem}.sh")).encode())
    run(settings, [settings["compilers"]["clang"], "-w", "-fPIC", "-c", f"{stem}.c", "-o", f"{stem}.start.o"])
    return f"{stem}.start.o"


def run_twin(settings: Settings, name: str, arguments: list[str]) -> int:
    run_in_children([functools.partial(_in_turn, settings, name, [])], 1)
    if not os.path.exists(twin := _twin(settings, name)):
        return 1
    settings["allocator"] = ""
    return run(settings, [twin, *arguments]).status


def _in_turn(settings: Settings, name: str, waiting: list[str]) -> int:
    """Builds a twin under a lock, since programs that start together may need the same library.

    `waiting` lists the links that are waiting for this step, to detect a cycle.
    """
    if name in waiting:
        return 1
    with open(f"{settings['recording']}/{name}.lock", "ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return 0 if os.path.exists(_twin(settings, name)) else _make_twin(settings, name, [*waiting, name])


def _make_twin(settings: Settings, name: str, waiting: list[str]) -> int:
    """Runs a step for real. Its output goes outside the build tree, where the build system is still running."""
    twin = _twin(settings, name)
    with open(f"{settings['recording']}/{name}.json", encoding="utf-8") as file:
        step: Step = json.load(file)
    os.chdir(step["folder"])
    os.environ.clear()
    os.environ.update(step["environment"])
    arguments = [word for before, word in with_previous(step["arguments"]) if "-o" not in (before, word)]
    if "-c" in arguments:
        return compile_file(settings, step["tool"], [*arguments, "-o", twin])

    # With no soname, a library's twin is loaded by its path.
    arguments = [argument for argument in arguments if not argument.startswith("-Wl,-soname")]
    twins = {}
    placeholders = _placeholders_in(arguments)
    inner = list(dict.fromkeys(each for _, names in placeholders.values() for each in names))
    run_in_children([functools.partial(_in_turn, settings, each, waiting) for each in inner], settings["jobs"])
    for number, (word, (path, names)) in enumerate(placeholders.items()):
        twins[word] = _twin(settings, names[0])
        if path.endswith(".a"):
            twins[word] = f"{twin}.{number}.a"
            run(settings, ["/usr/bin/cp", "--", path, twins[word]])
            run(settings, ["/usr/bin/ar", "q", twins[word], *(_twin(settings, each) for each in names)])
            run(settings, ["/usr/bin/ranlib", twins[word]])
    arguments = [",".join(twins.get(word, word) for word in _words(argument)) for argument in arguments]
    return run(settings, [settings["compilers"][step["tool"]], *arguments, "-o", twin]).status


def _twin(settings: Settings, name: str) -> str:
    return f"{settings['recording']}/{name}.twin"


def _words(argument: str) -> list[str]:
    return argument.split(",") if argument.startswith("-Wl,") else [argument]


def _placeholders_in(arguments: list[str]) -> dict[str, tuple[str, list[str]]]:
    """Returns, for each word of a link that stands for placeholders, its file and their steps."""
    pairs = with_previous(arguments)
    folders = [word.removeprefix("-L") for before, word in pairs if before == "-L" or word.startswith("-L")]
    found = {}
    for word in (word for before, argument in pairs if before != "-o" for word in _words(argument)):
        files = [word]
        if word.startswith("-l"):
            files = [f"{folder}/lib{word[2:]}{suffix}" for folder in folders for suffix in (".so", ".a")]
        if (path := next(filter(os.path.isfile, files), "")) and (names := _steps_in(path)):
            found[word] = (path, names)
    return found


def _steps_in(path: str) -> list[str]:
    if not (size := os.path.getsize(path)):
        return []
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        start = 0 if path.endswith(".a") else max(0, size - len(_MARK) - _NAME_LENGTH)
        return [name.decode() for name in _NAMED_STEP.findall(content, start)]


def _save(settings: Settings, tool: str, arguments: list[str], passes: list[dict[str, Any]]) -> str:
    name = hashlib.sha256(json.dumps([tool, arguments, os.getcwd()]).encode()).hexdigest()[:_NAME_LENGTH]
    step = Step(tool=tool, arguments=arguments, folder=os.getcwd(), environment=dict(os.environ), passes=passes)
    _write(f"{settings['recording']}/{name}.json", json.dumps(step).encode())
    return name


def _empty_object(settings: Settings) -> bytes:
    if not os.path.exists(path := f"{settings['recording']}/empty.o"):
        # clang writes to another name first, so no one sees a part of the file.
        run(settings, [settings["compilers"]["clang"], "-c", "-x", "c", os.devnull, "-o", path])
    with open(path, "rb") as file:
        return file.read()


def _write(path: str, content: bytes) -> None:
    with open(path, "wb") as file:
        file.write(content)
