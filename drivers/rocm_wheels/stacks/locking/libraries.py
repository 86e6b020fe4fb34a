"""Locks libraries from conda-forge, so that `layers` can name them. docs/reference/locks.md describes the format."""

import fnmatch
import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import write_atomically
from rocm_wheels.sandbox.conda_packages import SYSTEM_LIBRARY
from rocm_wheels.stacks.lock_file import FORMAT, check_lock, decode_lock, one_line_per_file
from rocm_wheels.stacks.locking.conda import OLDEST_GLIBC, Package, UnsolvableError, solve
from rocm_wheels.stacks.rocm_libraries import ROCM_LIBRARIES, SYSTEM_LIBRARIES

_OF_STACKS = {*ROCM_LIBRARIES, "math", "torch", "vision"}
# This leaves no way to name another channel or a URL.
_REQUEST = re.compile(r"([a-z0-9][a-z0-9_.-]*) *([ <>=!~][\w .*<>=!~,|+]*)?")
# Every build environment has its own of these, or they are of no use in one.
_LEFT_OUT = (
    *("_*", "binutils*", "ca-certificates", "gcc*", "kernel-headers*", "ld_impl_*", "sysroot*", "tzdata"),
    *("libgcc*", "libgomp", "libstdcxx*", "libzlib", "llvm-openmp", "python", "python_abi", "zlib"),
)
_ANOTHER_ROCM = {"hip-runtime-amd", "rocr-runtime"}
_START_ANEW = "Delete the file to lock every library anew."


def lock_libraries(names: Sequence[str], output: Path, cache: Path | None = None) -> list[str]:
    """Returns the names for `layers`, and adds to the lock `output` each library that rules_rocm does not ship.

    A name may have a version, as in `fftw 3.3.*`. What the lock already holds stays as it is. If there is nothing to
    add, no server is asked and no file is written. `cache` keeps the channel's index.
    """
    requests = dict(map(_read_request, names))
    lock = _read_lock(output)
    new = {
        name: spec
        for name, spec in requests.items()
        if spec != lock["requested"].get(name) and (spec != name or not _is_at_hand(name, lock))
    }
    if new:
        kept = {name: entries for name, entries in lock["layers"].items() if name not in new}
        packages = _solve(new, kept.values(), output, cache)
        layers = kept | {name: _layer(name, packages) for name in new}
        requested = lock["requested"] | new
        lock |= {"requested": dict(sorted(requested.items())), "layers": dict(sorted(layers.items()))}
        output.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(output, one_line_per_file(lock))
    return list(requests)


def _read_request(text: str) -> tuple[str, str]:
    """Returns the layer's name, and the specification for conda."""
    if not (found := _REQUEST.fullmatch(spec := text.strip().lower())):
        raise UserError(f"{text!r} is not a library. Give a name, such as hipblas or fftw, or one like 'fftw 3.3.*'.")
    name = found[1]
    if spec != name and name in _OF_STACKS:
        raise UserError(f"{text!r} has a version, but {name} comes with the stack's ROCm. Give the name alone.")
    if spec != name and name == "boost":
        raise UserError(f"{text!r} has a version. For another Boost, give 'libboost-devel{found[2]}'.")
    if _is_left_out(name):
        raise UserError(f"{name} needs no layer, since every build environment has what it needs of it. Leave it out.")
    return name, spec


def _is_at_hand(name: str, lock: Mapping[str, Any]) -> bool:
    return name in _OF_STACKS or name in SYSTEM_LIBRARIES or name in lock["layers"]


def _is_left_out(name: str) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in _LEFT_OUT)


def _read_lock(file: Path) -> dict[str, Any]:
    if not file.exists():
        return {"format": FORMAT, "requested": {}, "layers": {}}
    lock: dict[str, Any] = decode_lock(file, _START_ANEW)
    check_lock(lock, file, _START_ANEW, "libraries")
    return lock


def _solve(
    new: Mapping[str, str], kept: Iterable[Sequence[Mapping[str, str]]], output: Path, cache: Path | None
) -> dict[str, Package]:
    """Solves beside the locked packages, since one build environment can hold only one version of each."""
    pins = sorted({_pin(entry) for entries in kept for entry in entries})
    try:
        return {it.name: it for it in solve([*new.values(), *pins], glibc=OLDEST_GLIBC, cache=cache)}
    except UnsolvableError as error:
        near = [it for name in new for it in get_close_matches(name, {*_OF_STACKS, *SYSTEM_LIBRARIES} - {name}, 1, 0.8)]
        advice = [f"Did you mean {near[0]}?"] if near else []
        advice += [f"Check the name and the version at conda-forge. The package must run on glibc {OLDEST_GLIBC}."]
        advice += [f"It must also suit what {output} holds. {_START_ANEW}"] if pins else []
        raise UserError(f"{str(error).strip()}\n{' '.join(advice)}") from None


def _pin(entry: Mapping[str, str]) -> str:
    build = entry["path"].rpartition("-")[2].removesuffix(".conda").removesuffix(".tar.bz2")
    return f"{entry['name']} =={entry['version']} {build}"


def _layer(name: str, packages: Mapping[str, Package]) -> list[dict[str, object]]:
    if "python" in packages[name].depends:
        raise UserError(f"conda-forge's {name} is a Python package. Name its C library, or put it in `build_deps`.")
    found, pending = set(), {name}
    while pending:
        found.add(package := pending.pop())
        pending |= {it for it in packages[package].depends if it in packages and not _is_left_out(it)} - found
    if found & _ANOTHER_ROCM:
        raise UserError(f"conda-forge's {name} would bring a second ROCm. Build it as a part of the project.")
    # The Fortran library needs the libquadmath that is in libgcc.
    found |= {"libgcc"} & packages.keys() if "libgfortran5" in found else set()
    return [packages[package].lock_entry(SYSTEM_LIBRARY) for package in sorted(found)]
