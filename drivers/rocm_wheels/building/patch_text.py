"""Reads a patch, and refuses it if it has parts that GNU patch would silently skip."""

import codecs
import re
from pathlib import Path

from rocm_wheels.base.errors import UserError, printable

_HUNK = re.compile(rb"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")
# Patches that were joined into one file may each have had a byte order mark.
_MARKED_HEADER = re.compile(rb"^%b(?=diff |--- |From |Index: )" % codecs.BOM_UTF8, re.M)
# What diff and git print for a change that they do not show as lines, such as one to a binary file.
_WITHOUT_LINES = re.compile(
    rb"(Binary files|Files|Symbolic links) .* and .* differ$|GIT binary patch$|Only in .*: |File .* is a .* while file "
)
# The next file's header, and the signature of `git format-patch`.
_AFTER_A_HUNK = re.compile(rb"--- |-- ?$")


def read_patch(patch: Path) -> bytes:
    text = _MARKED_HEADER.sub(b"", patch.read_bytes().removeprefix(codecs.BOM_UTF8))
    if not text.strip():
        raise UserError(f"the patch {patch.name} is empty. Remove it from `patches`.")
    old = new = 0
    follows_hunk = False
    for number, line in enumerate(text.replace(b"\r\n", b"\n").split(b"\n"), 1):
        if old > 0 or new > 0:
            old -= line[:1] in (b"", b" ", b"-")
            new -= line[:1] in (b"", b" ", b"+")
        elif hunk := _HUNK.match(line):
            old, new, follows_hunk = int(hunk[1] or 1), int(hunk[2] or 1), True
        elif _WITHOUT_LINES.match(line):
            raise UserError(
                f"{_place(patch, number, line)} is a change that is not in lines of text, and cannot be applied. "
                "Take it out, and give the new file in `extra_files`."
            )
        elif follows_hunk and line.startswith((b"+", b"-")) and not _AFTER_A_HUNK.match(line):
            raise UserError(
                f"{_place(patch, number, line)} lies past the end of its hunk, and would be left out. "
                "Correct the counts in the hunk's @@ line, or make the patch anew with `git diff`."
            )
        else:
            follows_hunk = follows_hunk and line.startswith((b" ", b"\\"))
    # A diff says so explicitly when a file lacks its last newline. If the patch itself lacks one, an editor removed it.
    return text if text.endswith(b"\n") else text + b"\n"


def _place(patch: Path, number: int, line: bytes) -> str:
    return f"line {number} of the patch {patch.name}, `{printable(line.decode(errors='replace')):.100}`,"
