"""Applies patches, and says why when one does not fit."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from rocm_wheels.base.errors import UserError, did_you_mean
from rocm_wheels.base.records import read_user_text
from rocm_wheels.base.requests import PrepareRequest
from rocm_wheels.building.patch_text import read_patch
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox
from rocm_wheels.stacks.manifests import location_of

# --force stops patch from asking, or guessing that a patch is reversed.
_PATCH = ("patch", "--strip=1", "--fuzz=0", "--force", "--no-backup-if-mismatch", "--reject-file=-")
# patch replaces files and never writes into them, so hard links make a safe copy.
_ON_A_COPY = 'rm -rf ../trial && cp -al . ../trial && cd ../trial && "$@"'
_NAMED_FILE = re.compile(rb"^(?:(?:---|\+\+\+) [^/\s]*/|(?:rename|copy) (?:from|to) )([^\t\r\n]+)", re.M)


def read_series(tree: Path, file: str, skip: Sequence[str]) -> list[Path]:
    """Returns the patches that a quilt series lists, except those skipped or already applied by quilt."""
    series, state = tree / file, tree / ".pc/applied-patches"
    applied = read_user_text(state).split() if state.is_file() else []
    lines = (line.partition("#")[0].split() for line in read_user_text(series).splitlines())
    names = [words[0] for words in lines if words]
    for name in skip:
        if name not in names:
            raise UserError(f"the source has no patch {name} to leave out. {did_you_mean(name, names)}")
    return [series.parent / name for name in names if name not in skip and name not in applied]


def patched_names(request: PrepareRequest) -> set[str]:
    """Returns the files that the request's patches name, with those of its checkout's series."""
    return set().union(*map(_names_in, _patches_of(request)))


def patches_around(request: PrepareRequest, names: set[str]) -> tuple[list[Path], set[str]]:
    """Returns the patches that these files need, in order, and all the files that applying those takes."""
    named = [(patch, _names_in(patch)) for patch in _patches_of(request)]
    while (wider := names.union(*(files for _, files in named if files & names))) != names:
        names = wider
    return [patch for patch, files in named if files & names], names


def _patches_of(request: PrepareRequest) -> list[Path]:
    series = []
    if request.series and request.anchor:
        series = read_series(location_of(request.anchor), request.series, request.skip_series_patches)
    return [*series, *request.patches]


def _names_in(patch: Path) -> set[str]:
    named = set(map(os.fsdecode, _NAMED_FILE.findall(read_patch(patch))))
    # Some diffs put a space, not a tab, between the file's name and its time.
    return named | {name.partition(" ")[0] for name in named}


def apply_patches(sandbox: Sandbox, patches: Sequence[Path], revision: str) -> None:
    for patch in patches:
        text = read_patch(patch)
        trial = _try(sandbox, text)
        if trial.returncode and _try(sandbox, text, "--reverse").returncode == 0:
            raise UserError(f"the patch {patch.name} is already applied in {revision}. Remove it from `patches`.")
        result = trial if trial.returncode else _run(sandbox, text, _PATCH)
        if result.returncode:
            # patch exits with 1 for hunks that do not fit, and with 2 for input that it cannot read.
            problem = "conflicts with" if result.returncode == 1 else "is not a diff that can be applied to"
            details = result.stdout.decode(errors="replace").splitlines()
            raise UserError(
                "\n  ".join(
                    [
                        f"the patch {patch.name} {problem} {revision}. "
                        "Make it anew against that source, with `git diff`, or remove it from `patches`.",
                        *details[:20],
                    ]
                )
            )


def _try(sandbox: Sandbox, text: bytes, *options: str) -> subprocess.CompletedProcess[bytes]:
    """Tests whether a patch applies, without changing the tree."""
    result = _run(sandbox, text, [*_PATCH, *options, "--dry-run"])
    # A dry run fails if one part of a patch builds on another, so confirm a failure with a real run on a copy.
    return _run(sandbox, text, ["sh", "-c", _ON_A_COPY, "sh", *_PATCH, *options]) if result.returncode else result


def _run(sandbox: Sandbox, text: bytes, argv: Sequence[str]) -> subprocess.CompletedProcess[bytes]:
    command = sandbox.command(argv, layout.SOURCE)
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
