"""Describes an installed ROCm for repositories/local.bzl, by reading it. Nothing of it is run.

usage: local_rocm FOLDER content|status

Prints JSON. With `status`, the fingerprint is of the files' sizes and times, which is quick.
"""

import hashlib
import json
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path

from rocm_wheels.base.file_status import status_of
from rocm_wheels.base.files import sha256_of

MAX_FILES = 200_000
_MAX_FACT_BYTES = 1 << 20
_LLVM_FOLDERS = ("lib/llvm", "llvm")
_WAY_OUT = "Set ROCM_PATH to the folder of a ROCm in AMD's layout, or choose another --//config:stack."

# Patterns for the files whose content goes into the fingerprint. A folder stands for all that it holds.
_OF_LLVM = (
    *("bin/*.cfg", "bin/amdclang*", "bin/amdllvm", "bin/clang", "bin/clang++", "bin/clang-[0-9]*"),
    *("bin/clang-linker-wrapper", "bin/clang-offload-*", "bin/ld.lld", "bin/lld", "bin/llvm-objcopy"),
    *("lib/libLLVM*.so*", "lib/libclang-cpp.so*", "lib/clang/*/include", "lib/clang/*/lib/*/libclang_rt.builtins*"),
)
_OF_ROCM = (
    *(".info/version", "bin/.hipVersion", "bin/hipcc*", "bin/hipconfig*", "bin/hipvars.pm", "share/hip/version"),
    *("include", "lib/*/include", "lib/cmake", "lib/*/lib/cmake", "lib/*/lib/pkgconfig", "share/*/cmake"),
)
# Only the names and sizes of these go into the fingerprint, since a build only links against them.
_LIBRARIES = ("lib/*.so*", "lib/*.a", "lib/host-math/lib/*.so*", "lib/rocm_sysdeps/lib/*.so*", "lib/llvm/lib/libomp*")


class UnusableError(Exception):
    pass


class Installation:
    def __init__(self, folder: Path, mark: Callable[[Path], str]) -> None:
        self.folder = folder
        self._mark = mark

    def has(self, name: str) -> bool:
        return self._is_mounted(self.folder / name)

    def _is_mounted(self, path: Path) -> bool:
        """Only this folder is mounted in the sandbox, so a link that leads out of it is broken there."""
        return os.path.exists(path) and path.resolve().is_relative_to(self.folder.resolve())

    def text(self, name: str) -> str:
        if not self.has(name):
            return ""
        with (self.folder / name).open(encoding="utf-8", errors="surrogateescape") as file:
            return file.read(_MAX_FACT_BYTES)

    def _entries(self, folder: Path) -> list[Path]:
        return sorted(folder.iterdir()) if folder.is_dir() else []

    def find(self, pattern: str) -> list[Path]:
        paths = [self.folder]
        for part in pattern.split("/"):
            paths = [entry for path in paths for entry in self._entries(path) if entry.match(part)]
        return paths

    def files(self, pattern: str) -> list[Path]:
        """Returns the files and links at a pattern and below it. A link to a folder is not entered."""
        ahead = [entry for path in self.find(pattern) for entry in (self._entries(path) if path.is_dir() else [path])]
        found = []
        while ahead:
            path = ahead.pop()
            if path.is_dir() and not path.is_symlink():
                ahead += self._entries(path)
            elif self._is_mounted(path):
                found.append(path)
            if len(found) > MAX_FILES:
                raise UnusableError(f"its headers and tools are over the limit of {MAX_FILES} files")
        return found

    def fingerprint(self, by_content: list[str]) -> str:
        marks = {path: str(path.stat().st_size) for p in _LIBRARIES for path in self.files(p) if path.is_file()}
        hashes: dict[Path, str] = {}
        for path in (path for pattern in by_content for path in self.files(pattern)):
            if (real := path.resolve()) not in hashes:
                hashes[real] = self._mark(real) if real.is_file() else str(real.relative_to(self.folder.resolve()))
            marks[path] = hashes[real]
        named = sorted((str(path.relative_to(self.folder)), mark) for path, mark in marks.items())
        return hashlib.sha256(json.dumps(named).encode()).hexdigest()


def _compiler(rocm: Installation) -> tuple[str, int]:
    llvm = next((name for name in _LLVM_FOLDERS if rocm.has(f"{name}/bin/clang++")), None)
    if llvm is None and rocm.has("bin/hipcc") and rocm.find("lib/llvm-[0-9]*"):
        raise UnusableError("it has a distribution's layout, which the stack `debian` serves")
    if llvm is None:
        raise UnusableError("it has no compiler lib/llvm/bin/clang++ or llvm/bin/clang++")
    for name in (f"{llvm}/bin/lld", "bin/hipcc", "include/hip/hip_runtime.h"):
        if not rocm.has(name):
            raise UnusableError(f"it has no {name}")
    majors = [int(m[1]) for path in rocm.find(f"{llvm}/lib/clang/*") if (m := re.match(r"([0-9]{1,3})\b", path.name))]
    if not majors:
        raise UnusableError(f"it has no folder {llvm}/lib/clang/VERSION")
    return llvm, max(majors)


def _bitcode(rocm: Installation, llvm: str, major: int) -> str:
    for parent in (f"{llvm}/", "", f"{llvm}/lib/clang/{major}/lib/"):
        if rocm.has(f"{parent}amdgcn/bitcode/ocml.bc"):
            return f"{parent}amdgcn/bitcode"
    raise UnusableError("it has no device bitcode amdgcn/bitcode/ocml.bc")


def version_of(rocm: Installation) -> str:
    """AMD's system packages add a build number, as in 6.4.3-128."""
    if found := re.match(r"\s*([0-9]+\.[0-9]+\.[0-9]+((a|b|rc)[0-9]+)?)", rocm.text(".info/version")):
        return found[1]
    raise UnusableError("it has no file .info/version with a version such as 7.0.0")


def _targets(rocm: Installation) -> list[str]:
    try:
        targets = json.loads(rocm.text("share/therock/dist_info.json"))["dist_amdgpu_targets"]
        return sorted({target.partition(":")[0] for target in targets.split(";") if target})
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError):
        return []


def describe_installation(rocm: Installation) -> dict[str, object]:
    if not rocm.folder.is_dir():
        raise UnusableError("there is no such folder")
    llvm, major = _compiler(rocm)
    bitcode = _bitcode(rocm, llvm, major)
    return {
        "sdk": {"version": version_of(rocm), "llvm": llvm, "bitcode": bitcode},
        "llvm": major,
        "targets": _targets(rocm),
        "fingerprint": rocm.fingerprint([bitcode, *_OF_ROCM, *(f"{llvm}/{pattern}" for pattern in _OF_LLVM)]),
    }


def describe(folder: Path, mark: Callable[[Path], str] = sha256_of) -> dict[str, object]:
    try:
        return {"error": "", **describe_installation(Installation(folder, mark))}
    except (UnusableError, OSError) as error:
        return {"error": f"the stack `local` cannot use the ROCm in {folder}: {error}. {_WAY_OUT}"}


if __name__ == "__main__":
    marks = {"content": sha256_of, "status": status_of}
    print(json.dumps(describe(Path(sys.argv[1]), marks[sys.argv[2]]), ensure_ascii=False))
