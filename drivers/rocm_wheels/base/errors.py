"""Errors that the user can fix, and how a program reports them."""

import errno
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches

EXIT_FAILED = 1
EXIT_INTERRUPTED = 130
_MAX_NAMES_SHOWN = 5


class UserError(Exception):
    """A failure whose message says what is wrong, with which value, and how to fix it."""


def did_you_mean(value: str, known: Iterable[str]) -> str:
    """Returns a sentence with the nearest known name, or with all of them."""
    names = sorted(known)
    close = get_close_matches(value, names, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Known: {', '.join(names) or 'none'}."


def printable(text: str) -> str:
    """Escapes the characters that a terminal would act on."""
    return "".join(c if c.isprintable() or c == "\t" else c.encode("unicode_escape").decode() for c in text)


def first_few(names: Sequence[str]) -> str:
    more = len(names) - _MAX_NAMES_SHOWN
    return printable(", ".join(names[:_MAX_NAMES_SHOWN])) + (f" and {more} more" if more > 0 else "")


def without_colours(text: str) -> str:
    return re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", text)


def without_login(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


def _explained(error: UserError | OSError) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        # A failed write does not say which file it was for.
        place = error.filename or "the cache folder, Bazel's output folder or TMPDIR"
        return f"the disk of {place} is full. `rocm-wheels clean` shows what the cache folder holds, and frees it."
    return without_login(str(error))


def report_failures(main: Callable[[], int | None]) -> int:
    """Runs a program's body and returns its exit status, with no traceback for expected faults."""
    try:
        return main() or 0
    except (UserError, OSError) as error:
        print(f"error: {_explained(error)}", file=sys.stderr)
        return EXIT_FAILED
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
