"""Compares what two builds made."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.base.files import sha256_of
from rocm_wheels.wheel.audit.diff import explain
from rocm_wheels.wheel.audit.findings import UnreadableError

_MAX_FILES_SHOWN = 20

# Files by the name under which they are compared.
Files = Mapping[str, Path]


def files_in(output: Path) -> Files:
    """Returns a file, or the files and links in a folder."""
    if output.is_file():
        return {output.name: output.resolve()}
    if not output.is_dir():
        raise UserError(f"the build left no {output}. Leave out any flag that keeps Bazel from building.")
    found = (path for path in sorted(output.rglob("*")) if path.is_symlink() or path.is_file())
    return {str(path.relative_to(output)): path for path in found}


def files_of_build(execution_root: Path, outputs: Sequence[str]) -> Files:
    if len(outputs) == 1:
        return files_in(execution_root / outputs[0])
    return {
        f"{output}/{name}" if (execution_root / output).is_dir() else output: path
        for output in outputs
        for name, path in files_in(execution_root / output).items()
    }


def compare(first: Files, second: Files) -> tuple[bool, list[str]]:
    """Returns whether they are the same, and lines that give their hashes or say how they differ."""
    if not first and not second:
        raise UserError("the target's folders are empty, so there is nothing to compare.")
    hashes = [{name: _digest(path) for name, path in files.items()} for files in (first, second)]
    if hashes[0] == hashes[1]:
        return True, _shortened([[f"{digest}  {printable(name)}"] for name, digest in hashes[0].items()])
    differing = sorted(name for name in {*first, *second} if hashes[0].get(name) != hashes[1].get(name))
    entries = []
    for number, name in enumerate(differing):
        if name not in first or name not in second:
            entries.append([f"only the {'first' if name in first else 'second'} has {printable(name)}"])
            continue
        details = [f"first:  {hashes[0][name]}", f"second: {hashes[1][name]}"]
        details += _explain(first[name], second[name]) if number < _MAX_FILES_SHOWN else []
        entries.append([f"{printable(name)} differs", *(f"  {line}" for line in details)])
    lines = _shortened(entries)
    # A date in the version changes the name too.
    if len(first) == len(second) == 1 and first.keys() != second.keys():
        lines += [f"  {line}" for line in _explain(*first.values(), *second.values())]
    return False, lines


def _shortened(entries: Sequence[Sequence[str]]) -> list[str]:
    more = len(entries) - _MAX_FILES_SHOWN
    return [line for entry in entries[:_MAX_FILES_SHOWN] for line in entry] + [f"and {more} more"] * (more > 0)


def _digest(path: Path) -> str:
    return hashlib.sha256(b"link to " + bytes(path.readlink())).hexdigest() if path.is_symlink() else sha256_of(path)


def _explain(first: Path, second: Path) -> list[str]:
    if first.is_symlink() or second.is_symlink():
        return [
            ", ".join(f"a link to {printable(os.readlink(p))}" if p.is_symlink() else "a file" for p in (first, second))
        ]
    if second.suffix in (".whl", ".zip"):
        try:
            return explain(first, second)
        except UnreadableError as error:
            return [f"cannot tell where: {error}"]
    return [f"{first.stat().st_size} and {second.stat().st_size} bytes"]
