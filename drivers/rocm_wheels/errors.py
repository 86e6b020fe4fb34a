"""Faults that the user can mend, and how a program reports them."""

import sys
from collections.abc import Callable, Iterable
from difflib import get_close_matches

EXIT_FAILED = 1
EXIT_INTERRUPTED = 130


class UserError(Exception):
    """A failure whose message names the thing, the value and the way out."""


def did_you_mean(value: str, known: Iterable[str]) -> str:
    """Returns a sentence with the nearest known name, or with all of them."""
    names = sorted(known)
    close = get_close_matches(value, names, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Known: {', '.join(names) or 'none'}."


def printable(text: str) -> str:
    """Escapes the characters that a terminal would act on."""
    return "".join(c if c.isprintable() or c == "\t" else c.encode("unicode_escape").decode() for c in text)


def report_failures(main: Callable[[], int | None]) -> int:
    """Runs a program's body and returns its exit status, with no traceback for expected faults."""
    try:
        return main() or 0
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return EXIT_FAILED
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
