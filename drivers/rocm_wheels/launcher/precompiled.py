"""Precompiles the headers that a recipe names, once for each set of flags that uses them.

Parsing the same headers is most of a PyTorch compile. CMake's own support gives a target one
header and one set of flags, and knows nothing of HIP's passes.

The cache sees the ordinary command. Only on a miss does it start the compiler, through a script that
comes back here to add the headers, so a build that is all hits precompiles nothing.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import shlex
import sys
from collections.abc import Iterator

from rocm_wheels.launcher.arguments import shared_flags
from rocm_wheels.launcher.key import Detour, hash_file
from rocm_wheels.launcher.process import run
from rocm_wheels.launcher.settings import HeaderRule, Settings

WITH_HEADER = "--with-header"

# clang's driver has no mode for a HIP header, so these ask its front end for one.
_ONE_HIP_PASS = ("--no-gpu-bundle-output", "-S", "-emit-llvm", "-Xclang", "-emit-pch", "-x", "hip")
_OFFLOAD_ARCH = "--offload-arch="
_ONLY_PASS = ""


def plan_header(
    settings: Settings, compiler: str, arguments: list[str], source: str, rule: HeaderRule, *, hip: bool
) -> Detour | None:
    """Returns the way to compile with the rule's headers, or None if they cannot be preprocessed."""
    dropped = ["-x", "hip", "c++", *(f"-D{macro}" for macro in rule["harmless_macros"])]
    flags = [flag for flag in shared_flags(arguments, source) if flag not in dropped]
    name = hashlib.sha256(json.dumps([rule["includes"], flags, hip]).encode()).hexdigest()[:16]
    header = f"{settings['header_folder']}/{name}.hpp"
    os.makedirs(settings["header_folder"], exist_ok=True)
    with _first_to_reach(f"{header}.planned") as is_first:
        if is_first:
            _write(header, "".join(f"#include <{include}>\n" for include in rule["includes"]))
            preprocess = [compiler, *flags, "-E", "-x", "hip" if hip else "c++", header, "-o", f"{header}.i"]
            if run(settings, preprocess, quiet=True).status == 0:
                _write(f"{header}.json", json.dumps(_passes(compiler, flags, hip=hip)))
                _write(f"{header}.sha256", hash_file(f"{header}.i"))
                launcher = sys.orig_argv[: len(sys.orig_argv) - len(sys.argv) + 2]
                _write(f"{header}.sh", f'#!/bin/sh\nexec {shlex.join([*launcher, WITH_HEADER, header])} "$@"\n')
                os.chmod(f"{header}.sh", 0o755)
    if not os.path.exists(f"{header}.sh"):
        return None
    with open(f"{header}.sha256", encoding="utf-8") as digest:
        return Detour(f"{header}.sh", digest.read())


def compile_with_header(settings: Settings, header: str, argv: list[str]) -> int:
    with open(f"{header}.json", encoding="utf-8") as file:
        passes: dict[str, list[str]] = json.load(file)
    outputs = {name: f"{header}.{name}.pch" for name in passes}
    with _first_to_reach(f"{header}.compiled") as is_first:
        for name in passes if is_first else ():
            run(settings, [*passes[name], header, "-fpch-instantiate-templates", "-o", outputs[name]], quiet=True)
    use = []
    for name, output in outputs.items():
        use += ["-include-pch", output] if name == _ONLY_PASS else [f"-Xarch_{name}", f"-Wp,-include-pch,{output}"]
    # A few files clash with names in the extra headers. The ordinary compile has the last word.
    return run(settings, [*argv, *use], quiet=True).status and run(settings, argv).status


def _passes(compiler: str, flags: list[str], *, hip: bool) -> dict[str, list[str]]:
    """Returns the start of the command that precompiles a header, for each pass over a file."""
    if not hip:
        return {_ONLY_PASS: [compiler, *flags, "-x", "c++-header"]}
    untargeted = [flag for flag in flags if not flag.startswith(_OFFLOAD_ARCH)]
    passes = {"host": [compiler, *flags, "--cuda-host-only", *_ONE_HIP_PASS]}
    for flag in flags:
        if flag.startswith(_OFFLOAD_ARCH):
            passes[flag.removeprefix(_OFFLOAD_ARCH)] = [
                compiler,
                *untargeted,
                flag,
                "--cuda-device-only",
                *_ONE_HIP_PASS,
            ]
    return passes


@contextlib.contextmanager
def _first_to_reach(marker: str) -> Iterator[bool]:
    """Yields whether this caller is the first to get through. Others wait for it."""
    with open(marker, "a", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield os.fstat(file.fileno()).st_size == 0
        file.write("done\n")


def _write(path: str, text: str) -> None:
    with open(path, "w", encoding="utf-8") as file:
        file.write(text)
