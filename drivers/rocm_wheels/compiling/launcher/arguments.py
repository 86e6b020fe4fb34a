"""Reads a clang command line."""

import os
import shlex

HOST_ONLY = "--cuda-host-only"
DEVICE_ONLY = "--cuda-device-only"

_SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C", ".S", ".s", ".hip", ".cu")
_TAKE_A_FILE = ("-o", "-include", "-MF", "-MT", "-MQ")
DEPENDENCY_SWITCHES = ("-MD", "-MMD", "-MP")
DEPENDENCY_OPTIONS = ("-MF", "-MT", "-MQ")
_CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".C")
_MAX_RESPONSE_FILE_DEPTH = 16


def with_previous(arguments: list[str]) -> list[tuple[str, str]]:
    return list(zip(["", *arguments], arguments, strict=False))


def expand_response_files(arguments: list[str], depth: int = 0) -> list[str]:
    expanded = []
    for argument in arguments:
        if argument.startswith("@") and depth < _MAX_RESPONSE_FILE_DEPTH:
            try:
                with open(argument[1:], encoding="utf-8", errors="surrogateescape") as file:
                    expanded += expand_response_files(shlex.split(file.read()), depth + 1)
                continue
            except (OSError, ValueError):
                pass  # clang reports it.
        expanded.append(argument)
    return expanded


def find_sources(arguments: list[str]) -> list[str]:
    return [
        argument
        for before, argument in with_previous(arguments)
        if argument.endswith(_SOURCE_SUFFIXES) and argument[0] != "-" and before not in _TAKE_A_FILE
    ]


def find_source(arguments: list[str]) -> str:
    return next(iter(find_sources(arguments)), "")


def find_output(arguments: list[str]) -> str:
    return next((argument for before, argument in reversed(with_previous(arguments)) if before == "-o"), "")


def is_hip(arguments: list[str], source: str) -> bool:
    return _is_in(arguments, source, "hip", (".hip",))


def is_cxx(arguments: list[str], source: str) -> bool:
    return _is_in(arguments, source, "c++", _CXX_SUFFIXES)


def _is_in(arguments: list[str], source: str, wanted: str, suffixes: tuple[str, ...]) -> bool:
    language = ""
    for before, argument in with_previous(arguments):
        if argument == source:
            break
        if before == "-x" or argument.startswith("-x"):
            language = argument.removeprefix("-x")
    return language == wanted or (language in ("", "none") and source.endswith(suffixes))


def without_output(arguments: list[str]) -> list[str]:
    return [argument for before, argument in with_previous(arguments) if "-o" not in (before, argument)]


def without_dependencies(arguments: list[str]) -> list[str]:
    return [
        argument
        for before, argument in with_previous(arguments)
        if before not in DEPENDENCY_OPTIONS and not argument.startswith((*DEPENDENCY_SWITCHES, *DEPENDENCY_OPTIONS))
    ]


def object_of(arguments: list[str]) -> str:
    return find_output(arguments) or f"{os.path.splitext(os.path.basename(find_source(arguments)))[0]}.o"


def dependency_flags(arguments: list[str]) -> list[str]:
    """Returns the -MF and -MQ flags that clang would derive from -o, for a command whose -o is changed."""
    flags = []
    if {"-MD", "-MMD"}.intersection(arguments):
        output = object_of(arguments)
        if not any(argument.startswith("-MF") for argument in arguments):
            flags += ["-MF", f"{os.path.splitext(output)[0]}.d"]
        if not any(argument.startswith(("-MT", "-MQ")) for argument in arguments):
            flags += ["-MQ", output]
    return flags


def dependency_file(arguments: list[str]) -> str:
    if not {"-MD", "-MMD"}.intersection(arguments):
        return ""
    pairs = with_previous([*arguments, *dependency_flags(arguments)])
    return [word.removeprefix("-MF") for before, word in pairs if before == "-MF" or word.startswith("-MF")][-1]


def shared_flags(arguments: list[str], source: str) -> list[str]:
    """Returns the arguments without those that are specific to this file, such as its source and its outputs."""
    own = ("-o", "-MF", "-MT", "-MQ")
    return [
        argument
        for before, argument in with_previous(arguments)
        if before not in own and argument not in (*own, source, "-c", "-MD", "-MMD")
    ]


def header_flags(arguments: list[str], source: str) -> list[str]:
    """Returns the shared flags without the language, the unit ID and the seed, for precompiling a header."""
    return [
        argument
        for before, argument in with_previous(shared_flags(arguments, source))
        if before != "-x" and not argument.startswith(("-x", "-cuid=", "-frandom-seed="))
    ]
