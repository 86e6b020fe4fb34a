"""Precompiles the headers that a recipe names, once for each set of flags that uses them.

Parsing the same headers is most of a PyTorch compile. CMake's own support gives a target one
header and one set of flags, and knows nothing of HIP's passes.

A few files clash with names in the extra headers, so a compile that fails with them is repeated
without, and that one has the last word.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import shlex
from collections.abc import Iterator

from rocm_wheels.launcher.arguments import shared_flags
from rocm_wheels.launcher.cache import compile_with_cache, hash_file
from rocm_wheels.launcher.process import Outcome, record, run
from rocm_wheels.launcher.settings import HeaderRule, Settings

# Without times in it, a header that was compiled in another tree is valid and has the same bytes.
_HOW_TO_PRECOMPILE = ("-Xclang", "-fno-pch-timestamp", "-fpch-instantiate-templates")
# clang's driver has no mode for a HIP header, so these ask its front end for one.
_ONE_HIP_PASS = ("--no-gpu-bundle-output", "-S", "-emit-llvm", "-Xclang", "-emit-pch")
_OFFLOAD_ARCH = "--offload-arch="


def compile_host_file(
    settings: Settings, compiler: str, arguments: list[str], source: str, rule: HeaderRule
) -> Outcome:
    flags = _flags_for_header(arguments, source, rule)
    with _header_for(settings, rule, flags) as (header, is_new):
        if is_new:
            outputs = ["-MD", "-MF", f"{header}.d", "-o", f"{header}.pch"]
            command = [*flags, *_HOW_TO_PRECOMPILE, *outputs, "-x", "c++-header", "-c", header]
            record(settings, "header", header, compile_with_cache(settings, compiler, command, hip=False, quiet=True))
    if os.path.exists(f"{header}.pch"):
        command = ["-include-pch", f"{header}.pch", *arguments]
        outcome = compile_with_cache(settings, compiler, command, hip=False, quiet=True)
        if outcome.status == 0:
            return outcome
    return compile_with_cache(settings, compiler, arguments, hip=False)


def compile_hip_file(settings: Settings, compiler: str, arguments: list[str], source: str, rule: HeaderRule) -> Outcome:
    """ccache cannot preprocess with a header for each pass, so a script adds them behind its back."""
    flags = [flag for flag in _flags_for_header(arguments, source, rule) if flag not in ("-x", "hip")]
    with _header_for(settings, rule, flags) as (header, is_new):
        if is_new:
            _precompile_hip_passes(settings, compiler, flags, header)
    if not os.path.exists(f"{header}.sh"):
        return compile_with_cache(settings, compiler, arguments, hip=True)
    return compile_with_cache(settings, compiler, arguments, hip=True, prefix=f"{header}.sh")


def _precompile_hip_passes(settings: Settings, compiler: str, flags: list[str], header: str) -> None:
    targets = dict.fromkeys(flag.removeprefix(_OFFLOAD_ARCH) for flag in flags if flag.startswith(_OFFLOAD_ARCH))
    untargeted = [flag for flag in flags if not flag.startswith(_OFFLOAD_ARCH)]
    passes = {"host": [*flags, "--cuda-host-only"]}
    passes |= {target: [*untargeted, _OFFLOAD_ARCH + target, "--cuda-device-only"] for target in targets}
    use = []
    for name, pass_flags in passes.items():
        output = f"{header}.{name}.pch"
        command = [compiler, *pass_flags, *_HOW_TO_PRECOMPILE, *_ONE_HIP_PASS, "-x", "hip", header, "-o", output]
        outcome = run(settings, command, quiet=True)
        record(settings, "header", header, outcome)
        if outcome.status:
            return
        use += [f"-Xarch_{name}", f"-Wp,-include-pch,{output}"]
    if run(settings, [compiler, *flags, "-E", "-x", "hip", header, "-o", f"{header}.i"], quiet=True).status:
        return
    # The script is part of the cache key, and so through this line is the text of the headers.
    lines = ["#!/bin/sh", f"# {hash_file(f'{header}.i')}", f'"$@" {shlex.join(use)} 2>/dev/null || exec "$@"']
    with open(f"{header}.sh", "w", encoding="utf-8") as script:
        script.write("\n".join(lines) + "\n")
    os.chmod(f"{header}.sh", 0o755)


def _flags_for_header(arguments: list[str], source: str, rule: HeaderRule) -> list[str]:
    harmless = [f"-D{macro}" for macro in rule["harmless_macros"]]
    return [flag for flag in shared_flags(arguments, source) if flag not in harmless]


@contextlib.contextmanager
def _header_for(settings: Settings, rule: HeaderRule, flags: list[str]) -> Iterator[tuple[str, bool]]:
    """Yields the header's path, and whether this caller is the first. Others wait for the first."""
    name = hashlib.sha256(json.dumps([rule["includes"], flags]).encode()).hexdigest()[:16]
    header = f"{settings['header_folder']}/{name}.hpp"
    os.makedirs(settings["header_folder"], exist_ok=True)
    with open(f"{header}.lock", "w", encoding="utf-8") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_new := not os.path.exists(header):
            with open(header, "w", encoding="utf-8") as file:
                file.writelines(f"#include <{include}>\n" for include in rule["includes"])
        yield header, is_new
