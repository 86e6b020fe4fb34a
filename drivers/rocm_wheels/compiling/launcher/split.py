"""Splits a HIP compile into one command for the host and one for each GPU target.

No list of flags could say what is safe to split, so clang's driver is asked with `-###`. A compile is split only if the
separate commands would run exactly the jobs that the whole command would.
"""

import hashlib
import json
import os
import shlex
from typing import NamedTuple

from rocm_wheels.compiling.launcher.arguments import (
    DEVICE_ONLY,
    HOST_ONLY,
    dependency_flags,
    find_sources,
    shared_flags,
    with_previous,
    without_dependencies,
)
from rocm_wheels.compiling.launcher.driver_jobs import QUIET, Verdict, compare_jobs
from rocm_wheels.compiling.launcher.process import SCRATCH

_NAME_TARGETS = ("--offload-arch=", "--cuda-gpu-arch=", "--amdgpu-target=")
# Flags that rule out a split. Comparing jobs would miss some of them, and give an obscure reason for the others.
_NEVER_SPLIT = (
    "-MJ",
    "-S",
    "-emit-llvm",
    "-save-temps",
    "--save-temps",
    "--offload-device-only",
    "--offload-host-only",
)


class Split(NamedTuple):
    host: list[str]
    # By target, in the order of clang's own bundles.
    devices: dict[str, list[str]]
    bundler_options: list[str]


class Unsplit(NamedTuple):
    reason: str


def split_compile(compiler: str, arguments: list[str], folder: str) -> Split | Unsplit:
    """`arguments` are those of a HIP compile, with its response files expanded and its unit ID fixed.

    The passes write into `folder`.
    """
    sources = find_sources(arguments)
    targets = _targets(arguments)
    if "-c" not in arguments or len(sources) != 1:
        return Unsplit("not one source with -c")
    if flag := next((it for it in arguments if it.startswith((*_NEVER_SPLIT, HOST_ONLY, DEVICE_ONLY))), ""):
        return Unsplit(flag)
    if not any(argument.startswith("-cuid=") for argument in arguments):
        return Unsplit("-fuse-cuid")
    if not targets:
        return Unsplit("no --offload-arch")
    untargeted = [
        argument
        for before, argument in with_previous(arguments)
        if "-o" not in (before, argument) and not argument.startswith(_NAME_TARGETS)
    ]
    host = [*_for_target(untargeted, ""), *dependency_flags(arguments), HOST_ONLY, QUIET, "-o", f"{folder}/host.o"]
    devices = {
        target: [
            # clang writes a dependency file in the host's pass alone.
            *without_dependencies(_for_target(untargeted, target)),
            *(DEVICE_ONLY, f"--offload-arch={target}", "--no-gpu-bundle-output", "--no-offload-compress", QUIET),
            *("-o", f"{folder}/{target}.o"),
        ]
        for target in targets
    }
    verdict = _remembered_verdict(compiler, arguments, host, devices)
    return Unsplit(verdict.objection) if verdict.objection else Split(host, devices, verdict.bundler_options)


def _targets(arguments: list[str]) -> list[str]:
    lists = [argument.partition("=")[2] for argument in arguments if argument.startswith(_NAME_TARGETS)]
    named = [name.split(":") for name in ",".join(lists).split(",") if name]
    return sorted({":".join([processor, *sorted(features)]) for processor, *features in named})


def _for_target(arguments: list[str], target: str) -> list[str]:
    """Drops the flags of other targets, which would make this pass's key depend on the list."""
    own = f"-Xarch_{target.partition(':')[0]}"
    return [
        argument
        for before, argument in with_previous(arguments)
        if not any(word.startswith("-Xarch_gfx") and word.partition(":")[0] != own for word in (before, argument))
    ]


def _remembered_verdict(compiler: str, whole: list[str], host: list[str], devices: dict[str, list[str]]) -> Verdict:
    """Caches the verdict by flags: most of a project's files share them, and asking clang takes 0.1 seconds."""
    (source,) = find_sources(whole)
    flags = [flag for flag in shared_flags(whole, source) if not flag.startswith(("-cuid=", "-frandom-seed="))]
    question = shlex.join([compiler, os.path.splitext(source)[1], *flags])
    file = f"{SCRATCH}/{hashlib.sha256(os.fsencode(question)).hexdigest()}.json"
    try:
        with open(file, encoding="utf-8") as remembered:
            return Verdict(*json.load(remembered))
    except FileNotFoundError:
        verdict = compare_jobs(compiler, whole, host, devices)
    # Do not cache a refusal, which may be specific to this file, as when the file is missing.
    if not verdict.objection:
        os.makedirs(SCRATCH, exist_ok=True)
        with open(partial := f"{file}.{os.getpid()}", "w", encoding="utf-8") as remembered:
            json.dump(verdict, remembered)
        os.replace(partial, file)
    return verdict
