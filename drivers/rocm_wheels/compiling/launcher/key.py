"""Computes a compile's cache key by running the preprocessor and observing which files and variables it uses."""

import itertools
import json
import os
import re
from collections import defaultdict
from typing import NamedTuple

from rocm_wheels.compiling.launcher import facts
from rocm_wheels.compiling.launcher.arguments import dependency_file, dependency_flags, without_output
from rocm_wheels.compiling.launcher.digests import digest
from rocm_wheels.compiling.launcher.facts import Facts, Present, is_in_rootfs
from rocm_wheels.compiling.launcher.inputs import CHANGED, Inputs, identity_of, inputs_of
from rocm_wheels.compiling.launcher.observer import READ, UncacheableError, observe
from rocm_wheels.compiling.launcher.plain_flags import (
    SHOWN_VARIABLES,
    has_debug_information,
    is_plain_variable,
    keyed_flags,
)
from rocm_wheels.compiling.launcher.preprocessed import summarise
from rocm_wheels.compiling.launcher.settings import Settings, is_gcc

# Raise this whenever entries that were stored before might be wrong.
_SALT = "rules_rocm compiles 3"
_HEADER = re.compile(r"\.(h|hh|hpp|hxx|cuh|inc|inl|ipp)$")
# clang's driver reads these to choose a linker's defaults.
_NAME_THE_SYSTEM = ("/etc/os-release", "/usr/lib/os-release", "/etc/lsb-release", "/etc/debian_version")
_CLOCK_MACRO = re.compile(rb"__(DATE|TIME|TIMESTAMP)__")
_POPPED_MACRO = re.compile(rb'pop_macro\s*\(\s*(?:\\?"(\w+))?')


class Command(NamedTuple):
    compiler: str
    arguments: list[str]
    hip: bool
    # The object file that the build asked for. A pass of a split compile writes to a scratch file instead.
    object: str


class Scan(NamedTuple):
    key: str
    inputs: Inputs
    # The value of facts.COMMAND.
    command: str
    # Whether the source uses a macro such as __TIME__, so that the same files can give another key later.
    reads_clock: bool
    assembler_reads_files: bool


class Reading(NamedTuple):
    """What the preprocessor made of a source."""

    output: bytes
    # Of its tokens and their lines.
    digest: str
    # Whether those and the flags alone determine the object.
    is_plain: bool


def digest_of(*parts: object) -> str:
    return digest(json.dumps(parts, sort_keys=True).encode())


def command_digest(settings: Settings, command: Command) -> str:
    """Returns a digest of what is known before any file is read: the toolchain, the arguments and the folder."""
    return digest_of(_toolchain(settings, command), without_output(command.arguments), command.object, _folder())


def preprocessing_flags(settings: Settings, compiler: str) -> list[str]:
    # GCC then looks for precompiled headers as a compile does, and clang accepts the flags that only a compile uses.
    return ["-E", "-dD", "-fpch-preprocess" if is_gcc(settings, compiler) else "-Wno-unused-command-line-argument"]


def scan(settings: Settings, command: Command, *, source: str) -> tuple[Scan, Reading]:
    """Preprocesses the source and returns its key and inputs. It also writes the compile's dependency file."""
    arguments = command.arguments
    preprocess = [*without_output(arguments), *dependency_flags(arguments)]
    preprocess += preprocessing_flags(settings, command.compiler)
    seen = observe(settings, [command.compiler, *preprocess])
    if seen.outcome.status:
        raise UncacheableError("preprocessing fails")
    present = Present()
    # A plain assembly file is not preprocessed, so the compiler may not have opened it.
    seen.notes.setdefault(READ + source, 1)
    inputs = inputs_of(seen, command.compiler, list(filter(None, [dependency_file(arguments)])), present)
    text = summarise(seen.stdout)

    contents = {path: inputs.facts[facts.CONTENT + path] for path in inputs.identities if path not in _NAME_THE_SYSTEM}
    shown = {inputs.identities.get(path) or _identity(path) for path in (source, *text.files)}
    unshown = {path: value for path, value in contents.items() if inputs.identities[path] not in shown}
    variables = {name[1:]: value[1:] for name, value in inputs.facts.items() if name[0] == facts.VARIABLE and value}
    keyed_variables = {name: value for name, value in variables.items() if name not in SHOWN_VARIABLES}
    whole_command = digest_of(command_digest(settings, command), variables)
    texts = [os.fsencode(" ".join(arguments)), *map(_read, contents)]
    flags = keyed_flags(arguments, source)
    parts: list[object] = [_toolchain(settings, command), text.digest, digest(seen.stderr), keyed_variables]
    is_strict = (
        flags is None
        or source.endswith((".s", ".S"))
        or any("assembler" in flag for flag in flags)
        or not all(itertools.starmap(is_plain_variable, keyed_variables.items()))
        or _pops_any(text.macros_of_pragmas, texts)
        # A project's file that was read but is no header, such as a config file, may hold further flags.
        or not all(is_in_rootfs(path) or _HEADER.search(path) for path in unshown)
    )
    if is_strict:
        parts += [whole_command, contents, _searched(inputs.facts)]
    elif has_debug_information(arguments) or text.uses_columns:
        parts += [flags, _folder(), contents]
    else:
        parts += [flags, unshown]
    inputs.facts.update(_twins(contents, present))
    scanned = Scan(digest_of(*parts), inputs, whole_command, _reads_clock(texts), text.assembler_reads_files)
    return scanned, Reading(seen.stdout, text.digest, not is_strict)


def _toolchain(settings: Settings, command: Command) -> list[str]:
    own = settings["gcc_fingerprint"] if is_gcc(settings, command.compiler) else settings["host_fingerprint"]
    return [_SALT, command.compiler, own, settings["device_fingerprint"] if command.hip else ""]


def _folder() -> str:
    """Returns the current folder as debug information names it."""
    given = os.environ.get("PWD", "")
    return given if given.startswith("/") and _identity(given) == _identity(".") else os.getcwd()


def _identity(path: str) -> str:
    try:
        return identity_of(os.stat(path))
    except (OSError, ValueError):
        return ""


def _searched(known: Facts) -> Facts:
    """Returns what was found and missed among the project's files."""
    letters = (facts.KIND, facts.LISTING, facts.REAL_PATH)
    return {name: value for name, value in known.items() if name[0] in letters and not is_in_rootfs(name[1:])}


def _twins(contents: dict[str, str], present: Present) -> Facts:
    """Records which headers with equal content are one file, since `#pragma once` treats a link and a copy apart."""
    alike = defaultdict(list)
    for path, value in contents.items():
        if not is_in_rootfs(path):
            alike[value].append(path)
    pairs = [pair for paths in alike.values() for pair in itertools.pairwise(paths)]
    return {(name := facts.SAME_FILE + "\0".join(pair)): present[name] for pair in pairs}


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        raise UncacheableError(CHANGED) from None


def _pops_any(macros: set[bytes], texts: list[bytes]) -> bool:
    """The preprocessor's output does not show what `#pragma pop_macro` restores. A computed name may be any macro's."""
    return bool(macros) and any(not name or name in macros for text in texts for name in _POPPED_MACRO.findall(text))


def _reads_clock(texts: list[bytes]) -> bool:
    used = {name for text in texts if b"__TIME" in text or b"__DATE" in text for name in _CLOCK_MACRO.findall(text)}
    # GCC takes __TIMESTAMP__ from the file's mtime, even if SOURCE_DATE_EPOCH is set.
    return b"TIMESTAMP" in used or (bool(used) and "SOURCE_DATE_EPOCH" not in os.environ)
