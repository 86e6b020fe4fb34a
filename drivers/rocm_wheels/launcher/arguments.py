"""Reads a clang command line."""

import hashlib
import os
import shlex

_SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C", ".S", ".s", ".hip", ".cu")
_TAKE_A_FILE = ("-o", "-include", "-MF", "-MT", "-MQ")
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
    return next((argument for before, argument in with_previous(arguments) if before == "-o"), "")


def is_hip(arguments: list[str], source: str) -> bool:
    language = ""
    for before, argument in with_previous(arguments):
        if argument == source:
            break
        if before == "-x" or argument.startswith("-x"):
            language = argument.removeprefix("-x")
    return language == "hip" or (language in ("", "none") and source.endswith(".hip"))


def with_unit_id(arguments: list[str]) -> list[str]:
    """Fixes the ID in a HIP object's symbols.

    clang's own is a hash of the arguments in their order, which ccache changes.
    """
    if len(find_sources(arguments)) != 1 or any(flag.startswith(("-cuid=", "-fuse-cuid=")) for flag in arguments):
        return arguments
    own = [os.getcwd(), *(flag for flag in arguments if not flag.startswith("--offload-arch="))]
    return [*arguments, f"-cuid={hashlib.sha256(repr(own).encode()).hexdigest()[:16]}"]


def shared_flags(arguments: list[str], source: str) -> list[str]:
    """Returns the arguments that do not belong to this one file."""
    own = ("-o", "-MF", "-MT", "-MQ")
    return [
        argument
        for before, argument in with_previous(arguments)
        if before not in own and argument not in (*own, source, "-c", "-MD", "-MMD")
    ]
