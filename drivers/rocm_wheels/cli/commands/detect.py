"""Prints the flags that build for this machine's GPUs, with its ROCm."""

import argparse
import os
import re
import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.base.gpu_table import read_literals
from rocm_wheels.cli.linux_only import require_linux
from rocm_wheels.cli.local_gpus import find_gpus, overrides
from rocm_wheels.stacks import local_rocm

ROOT = Path("/")
# This form of the flag works both in rules_rocm itself and in a module that depends on it.
_SETTING = "--@rules_rocm//config:"


@dataclass
class Detection:
    # For people to read.
    lines: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Use it as: ./bazelw build TARGET $(rocm-wheels detect), or: rocm-wheels detect --rc >>user.bazelrc"
    parser.add_argument("--rc", action="store_true", help="print an rc file for Bazel")
    parser.add_argument(
        "--rocm-path",
        metavar="DIR",
        help="the top folder of a ROCm (default: $ROCM_PATH, $ROCM_HOME, that of the hipcc on PATH, or one in /opt)",
    )


def run(arguments: argparse.Namespace) -> None:
    require_linux("detect", f"Name the GPUs to build for yourself, as in {_SETTING}gfx=gfx1100.")
    found = detect(arguments.rocm_path, os.environ)
    for line in map(printable, found.lines):
        print(f"# {line}" if arguments.rc else line, file=sys.stdout if arguments.rc else sys.stderr)
    if arguments.rc:
        sys.stdout.writelines(f"common {_rc_word(flag)}\n" for flag in found.flags)
    elif found.flags:
        print(shlex.join(found.flags))


def _rc_word(flag: str) -> str:
    """Quotes a flag for an rc file, where a backslash is an escape even between single quotes."""
    return flag if shlex.quote(flag) == flag else '"{}"'.format(re.sub(r'(["\\])', r"\\\1", flag))


def detect(given: str | None, variables: Mapping[str, str]) -> Detection:
    found = Detection()
    folder = _find_rocm(given, variables, found.lines)
    installed = _use_rocm(folder, found) if folder else {}

    search_path = [*([str(folder / "bin")] if folder else []), variables.get("PATH", os.defpath)]
    gpus = find_gpus(ROOT, shutil.which("rocminfo", path=os.pathsep.join(search_path)), variables)
    counts = sorted(Counter(gpus.targets).items())
    listing = ", ".join(f"{count} x {target}" if count > 1 else target for target, count in counts)
    overridden = overrides(variables)
    found.lines += [f"GPUs: {listing or 'none found'}", *gpus.notes, *overridden.notes]

    targets = []
    for target in sorted({*gpus.targets, *overridden.targets}):
        if obstacle := _obstacle(target, installed):
            found.lines.append(f"{target} is left out: {obstacle}.")
        else:
            targets.append(target)
    if targets:
        found.flags.insert(0, f"{_SETTING}gfx={','.join(targets)}")
    else:
        found.lines.append(f"Name the GPUs to build for yourself, as in {_SETTING}gfx=gfx942.")
    return found


def _obstacle(target: str, installed: Mapping[str, Any]) -> str:
    """Returns why Bazel would refuse this target, and so the whole GPU list, or "" if it would not."""
    if not (known := read_literals("gpu_table.bzl")["PROCESSORS"].get(target)):
        return "rules_rocm does not know it. Update rules_rocm, or add it to gpu_table.bzl"
    if installed and known.get("llvm", 0) > installed["llvm"]:
        return f"it needs LLVM {known['llvm']}, and this ROCm has LLVM {installed['llvm']}"
    if installed and installed["targets"] and "generic" not in target and target not in installed["targets"]:
        return "this ROCm has no libraries for it"
    return ""


def _use_rocm(folder: Path, found: Detection) -> dict[str, Any]:
    """Adds the flags for this ROCm and returns its description, or {} if the `local` stack cannot use it."""
    try:
        if not str(folder).isprintable():
            raise local_rocm.UnusableError("its folder's name has control characters")
        installed = local_rocm.describe_installation(local_rocm.Installation(folder, str))
    except (local_rocm.UnusableError, OSError) as error:
        found.lines.append(f"The flags leave that ROCm out: {error}.")
        return {}
    found.flags += [f"{_SETTING}stack=local", f"--repo_env=ROCM_PATH={folder}"]
    return installed


def _find_rocm(given: str | None, variables: Mapping[str, str], lines: list[str]) -> Path | None:
    for origin, text in _places(given, variables):
        folder = Path(os.path.abspath(os.path.expanduser(text)))
        if version := _version(folder):
            lines.append(f"ROCm: {version} in {folder}")
            return folder
        fault = f"{origin} is {text!r}, which has no .info/version or share/hip/version that states a version."
        if given is not None:
            raise UserError(f"{fault} Name the top folder of a ROCm.")
        if origin:
            lines.append(fault)
    lines.append("ROCm: none found. The default stack needs none.")
    return None


def _places(given: str | None, variables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yields the folders that may hold ROCm, the likeliest first, each after the setting that named it, if any."""
    if given is not None:
        yield "--rocm-path", given
    for name in ("ROCM_PATH", "ROCM_HOME"):
        if text := variables.get(name, "").strip():
            yield name, text
    if hipcc := shutil.which("hipcc", path=variables.get("PATH", os.defpath)):
        yield "", str(Path(hipcc).resolve().parent.parent)
    versioned = [*ROOT.glob("opt/rocm-[0-9]*"), *ROOT.glob("opt/rocm/core-[0-9]*")]
    versioned.sort(key=lambda folder: list(map(int, re.findall("[0-9]+", folder.name))), reverse=True)
    for folder in (ROOT / "opt/rocm", *versioned, ROOT / "usr"):
        yield "", str(folder)


def _version(folder: Path) -> str:
    rocm = local_rocm.Installation(folder, str)
    try:
        # A distribution's packages state only HIP's version, whose first two numbers are ROCm's.
        parts = dict(re.findall(r"^HIP_VERSION_(MAJOR|MINOR)=([0-9]+)", rocm.text("share/hip/version"), re.M))
        if len(parts) == 2 and not rocm.has(".info/version"):
            return "{MAJOR}.{MINOR}".format(**parts)
        return local_rocm.version_of(rocm)
    except (local_rocm.UnusableError, OSError):
        return ""
