"""Compares the jobs that clang's driver would run for a whole HIP compile with those for its parts."""

import os
import shlex
from typing import NamedTuple

from rocm_wheels.compiling.launcher.arguments import with_previous
from rocm_wheels.compiling.launcher.process import spawn

# Each split pass gets all the flags of the whole compile, so some of them go unused.
QUIET = "-Wno-unused-command-line-argument"

_BUNDLER = "clang-offload-bundler"
# clang's new offload driver hides its linking and bundling in this one job.
_WRAPPER = "clang-linker-wrapper"
_NAME_OWN_FILES = ("-o", "-fcuda-include-gpubinary")
# Flags that rule out splitting: device code is linked later, the host's object is bitcode, or all passes share a file.
_CANNOT_JOIN = ("-fgpu-rdc", "-flto=", "-serialize-diagnostic-file", "-opt-record-file", "-ftime-trace=")

Job = list[str]


class Verdict(NamedTuple):
    # Why the compile cannot be split. Empty if the passes run the same jobs as the whole compile.
    objection: str
    bundler_options: list[str]


def compare_jobs(compiler: str, whole: list[str], host: list[str], devices: dict[str, list[str]]) -> Verdict:
    jobs = _jobs(compiler, whole)
    compiles = [job for job in jobs if "-cc1" in job]
    if not compiles:
        return Verdict("clang refuses the command", [])
    if objection := _objection_to_host(compiles[-1]):
        return Verdict(objection, [])
    parts = [job for arguments in (*devices.values(), host) for job in _jobs(compiler, arguments)]
    only_compiles = any(_WRAPPER in job[0] for job in jobs)
    expected, found = (_comparable(each, only_compiles=only_compiles) for each in (jobs, parts))
    if expected != found:
        return Verdict(_first_difference(expected, found), [])
    return Verdict("", _bundler_options(jobs, list(devices)))


def _jobs(compiler: str, arguments: list[str]) -> list[Job]:
    with open(os.memfd_create("jobs"), encoding="utf-8", errors="surrogateescape") as printed:
        status, _ = spawn([compiler, *arguments, "-###"], dict(os.environ), {2: printed.fileno()})
        printed.seek(0)
        lines = [] if status else [line for line in printed if line.startswith(' "')]
    try:
        return [shlex.split(line) for line in lines]
    except ValueError:
        return []  # An argument holds a line break.


def _objection_to_host(job: Job) -> str:
    if flag := next((argument for argument in job if argument.startswith(_CANNOT_JOIN)), ""):
        return flag.partition("=")[0]
    triple = job[job.index("-triple") + 1]
    is_linux_object = "-emit-obj" in job and triple.startswith("x86_64-") and "-linux-" in triple
    return "" if is_linux_object else "no x86-64 Linux object"


def _comparable(jobs: list[Job], *, only_compiles: bool) -> list[Job]:
    outputs = {argument for job in jobs for before, argument in with_previous(job) if before == "-o"}
    kept = []
    for job in jobs:
        if "-cc1" in job or not (only_compiles or _BUNDLER in job[0]):
            is_device = "-fcuda-is-device" in job
            options = (*_NAME_OWN_FILES, "-MT") if is_device else _NAME_OWN_FILES
            switches = (*options, QUIET, *(("-sys-header-deps", "-MP") if is_device else ()))
            kept.append(
                [
                    argument
                    for before, argument in with_previous(job)
                    if before not in options
                    and argument not in switches
                    and (argument not in outputs or before == "-MT")
                    and not argument.startswith("-fembed-offload-object=")
                ]
            )
    return kept


def _first_difference(expected: list[Job], found: list[Job]) -> str:
    for one, other in zip(expected, found, strict=False):
        for index, (word, other_word) in enumerate(zip(one, other, strict=False)):
            if word != other_word:
                flag = next((it for it in reversed(one[: index + 1]) if it.startswith("-")), word)
                return f"clang's jobs would differ at {flag.partition('=')[0]}"
    return "clang would run other jobs"


def _bundler_options(jobs: list[Job], targets: list[str]) -> list[str]:
    for job in jobs:
        if _BUNDLER in job[0]:
            return [argument for argument in job[1:] if not argument.startswith(("-input=", "-output="))]
    wrapper = [f"-{argument.lstrip('-')}" for job in jobs if _WRAPPER in job[0] for argument in job]
    names = ["host-x86_64-unknown-linux-gnu", *(f"hipv4-amdgcn-amd-amdhsa--{target}" for target in targets)]
    compression = [argument for argument in wrapper if argument.startswith("-compress")]
    return ["-type=o", "-bundle-align=4096", f"-targets={','.join(names)}", *compression]
