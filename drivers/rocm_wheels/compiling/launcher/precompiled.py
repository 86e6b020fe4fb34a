"""Precompiles the headers that a recipe names, once for each set of flags that uses them.

Parsing the same headers is most of a PyTorch compile. CMake's own support gives a target one
header and one set of flags, and knows nothing of HIP's passes.

The headers' key is a part of each compile's. They are compiled only on a miss, so a build that is all hits
precompiles nothing.
"""

import contextlib
import json
import os
import re
from collections import Counter
from typing import NamedTuple

from rocm_wheels.compiling.launcher.arguments import dependency_file, find_source, header_flags
from rocm_wheels.compiling.launcher.facts import Present, is_in_rootfs
from rocm_wheels.compiling.launcher.inputs import Inputs
from rocm_wheels.compiling.launcher.key import Command, Scan, digest_of, scan
from rocm_wheels.compiling.launcher.observer import UncacheableError
from rocm_wheels.compiling.launcher.process import SCRATCH, first_to_reach, run
from rocm_wheels.compiling.launcher.settings import HeaderRule, Settings

# clang's driver has no mode for a HIP header, so these ask its front end for one.
_HIP_HEADER = ("--no-gpu-bundle-output", "-S", "-emit-llvm", "-Xclang", "-emit-pch", "-x", "hip")
# Without this, each user of a header would instantiate the templates that the header itself needs.
INSTANTIATE = "-fpch-instantiate-templates"
_LONG_AGO = 1_000_000_000


class Header(NamedTuple):
    precompiled: str
    precompile: list[str]
    scan: Scan


def write_listed_header(settings: Settings, rule: HeaderRule) -> str:
    """Returns its path. Dependency files name it, so ninja would redo the objects if it were missing or new."""
    # This name enters the key, so it must not depend on flags that the key leaves out.
    path = f"{settings['header_folder']}/{digest_of(rule['includes'])[:16]}.hpp"
    if not os.path.exists(path):
        os.makedirs(settings["header_folder"], exist_ok=True)
        _write(partial := f"{path}.{os.getpid()}", "".join(f"#include <{include}>\n" for include in rule["includes"]))
        os.utime(partial, (_LONG_AGO, _LONG_AGO))
        os.rename(partial, path)
    return path


def plan_header(settings: Settings, command: Command, rule: HeaderRule | None) -> Header | None:
    """Returns the rule's headers as this single pass would see them now, or None if they cannot be preprocessed."""
    if not rule:
        return None
    dropped = [f"-D{macro}" for macro in rule["harmless_macros"]]
    flags = [flag for flag in header_flags(command.arguments, find_source(command.arguments)) if flag not in dropped]
    name = digest_of(command.compiler, rule["includes"], flags, command.hip, os.getcwd())[:16]
    path = write_listed_header(settings, rule)
    os.makedirs(SCRATCH, exist_ok=True)
    with first_to_reach(f"{SCRATCH}/{name}.lock"):
        if not (found := _recall(remembered := f"{SCRATCH}/{name}.scan")):
            arguments = [*flags, "-x", "hip" if command.hip else "c++", path]
            try:
                found, _ = scan(settings, command._replace(arguments=arguments, object=""), source=path)
            except UncacheableError:
                return None
            _write(remembered, json.dumps(found))
    precompiled = f"{settings['header_folder']}/{name}.pch"
    return Header(precompiled, [*precompile_command(command, flags, path, precompiled), INSTANTIATE], found)


def precompile_command(command: Command, flags: list[str], header: str, output: str) -> list[str]:
    return [command.compiler, *flags, *(_HIP_HEADER if command.hip else ("-x", "c++-header")), header, "-o", output]


def with_header(settings: Settings, header: Header, argv: list[str]) -> list[str]:
    """Returns `argv` with the precompiled header, which is built first if needed.

    A few files clash with names in the extra headers. If this command fails, the caller compiles without them.
    """
    # clang refuses a precompiled header once the time of a source has changed.
    version = digest_of(header.scan.key, [_modified(path) for path in header.scan.inputs.identities])
    with first_to_reach(f"{header.precompiled}.version") as marker:
        if marker.read() != version:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(header.precompiled)
            run(settings, header.precompile, quiet=True)
            marker.truncate(0)
            marker.write(version)
    return [*argv, "-include-pch", header.precompiled]


def add_dependencies(command: Command, header: Header | None) -> None:
    """Adds the headers to the compile's dependency file, so that an edit to one rebuilds the object."""
    if header and os.path.isfile(path := dependency_file(command.arguments)):
        names = [os.fsencode(name) for name in header.scan.inputs.identities if not is_in_rootfs(name)]
        words = b"".join(b" " + re.sub(rb"([ #])", rb"\\\1", name).replace(b"$", b"$$") for name in names)
        with open(path, "r+b") as file:
            text = re.sub(rb":(?=\s)", lambda _: b":" + words, file.read(), count=1)
            file.seek(0)
            file.write(text)


def compile_uncached(settings: Settings, command: Command, rule: HeaderRule | None) -> int:
    argv = [command.compiler, *command.arguments]
    header = plan_header(settings, command, rule)
    if header and not run(settings, with_header(settings, header, argv), quiet=True).status:
        add_dependencies(command, header)
        return 0
    return run(settings, argv).status


def _recall(path: str) -> Scan | None:
    """Returns a saved scan of the headers, or None if the build has generated or changed one of them since."""
    try:
        with open(path, encoding="utf-8") as file:
            key, (facts, openings, identities), *rest = json.load(file)
    except (FileNotFoundError, ValueError):
        return None
    return Scan(key, Inputs(facts, Counter(openings), identities), *rest) if Present().holds(facts) else None


def _modified(path: str) -> int:
    return os.stat(path).st_mtime_ns if os.path.exists(path) else 0


def _write(path: str, text: str) -> None:
    with open(path, "w", encoding="utf-8") as file:
        file.write(text)
