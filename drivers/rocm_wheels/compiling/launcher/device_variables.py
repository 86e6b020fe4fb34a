"""Finds the device variables in preprocessed HIP, since a precompiled header must end before the first of them.

clang exports a static or inline device variable only if it has seen host code use it, and a precompiled header does not
keep that note. The kernels would then take the initial value as fixed, and hipMemcpyToSymbol would fail.
"""

import re
from collections.abc import Iterator

# A declaration whose brackets nest deeper than this is taken for a variable.
_DEPTH = 6


def _nested(pattern: bytes) -> bytes:
    """INNER stands for the pattern itself."""
    whole = b"(?!)"
    for _ in range(_DEPTH):
        whole = pattern.replace(b"INNER", whole)
    return whole


_ROUND = _nested(rb"\((?:[^();]++|INNER)*+\)")
_ANGLED = _nested(rb"<(?:[^<>();]++|%b|INNER)*+>" % _ROUND)
_DEVICE = rb"__attribute(?:__)?\s*\(\((?:[\w\s]*,\s*)*_*(?:device|constant)_*\b(?:[^()]|\([^()]*\))*\)\)"
# The other attributes, the type and the name.
_UP_TO_THE_NAME = rb"""(?:
    \n\#[^\n]* | (?:__attribute(?:__)?|alignas|decltype|_*typeof_*)\s*%b | \[\[.*?\]\] | %b
    | (?!operator\b)\w+ | [\s:*&~]
)*+""" % (_ROUND, _ANGLED)
_TYPE = rb"(?:void|bool|u?char|u?short|u?int|u?long|unsigned|float|double|_\w+|\w+_t)\b"
# `x(3)`, `x(kThree)` and `(*pointer)` are not lists of parameters.
_OF_A_FUNCTION = rb"""operator\b | \( (?!\s*(?: [-+*&\d'"{(] | (?!%b)[\w:]+\s*\)\s*; ))""" % _TYPE
_VARIABLE = rb"(?x)%b%b(?!%b)" % (_DEVICE, _UP_TO_THE_NAME, _OF_A_FUNCTION)

_IS_CONSTANT = rb"\bconst(?:expr)?\b[^*;{}]*$"
_NAMES_A_SYMBOL = rb"Symbol(?:Async|Address|Size)?(?:_spt)?\s*\("
_IN_HIPS_HEADER = rb'\n# \d+ "[^\n]*/include/hip/'


def first_device_variable(output: bytes) -> int:
    """Returns the position of the first that host code may reach, or the length of the text if there is none.

    Every file has constants, such as threadIdx. They count only if it calls a function such as hipGetSymbolAddress.
    """
    counts_constants = any(
        not re.compile(_IN_HIPS_HEADER).match(output, output.rfind(b"\n# ", 0, position))
        for position, line in _lines_up_to(_NAMES_A_SYMBOL, output)
        if re.search(rb"\bhip\w+\s*\($", line)
    )
    for position, line in _lines_up_to(_VARIABLE, output):
        if counts_constants or not re.search(_IS_CONSTANT, line):
            return position
    return len(output)


def _lines_up_to(pattern: bytes, output: bytes) -> Iterator[tuple[int, bytes]]:
    """Yields where each match outside a #define starts, and the text from the start of that line to the match's end."""
    search, position = re.compile(pattern).search, -1
    # A match in a #define runs on into the next line, so matches may overlap.
    while found := search(output, position + 1):
        position = found.start()
        if not (line := output[output.rfind(b"\n", 0, position) + 1 : found.end()]).startswith(b"#"):
            yield position, line
