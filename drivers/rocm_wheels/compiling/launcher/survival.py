"""Tells whether some headers mean the same when they are precompiled, which equal tokens alone do not show.

A compiler saves its declarations and macros in a precompiled header, but not all that a pragma has set.
"""

import re
from collections.abc import Iterable

_PRAGMA = re.compile(rb"\n[ \t]*#pragma[ \t]*([^\n]*)")
_OPENS = re.compile(rb"(GCC visibility |clang attribute |GCC |pack\s*\(\s*)push|omp begin ")
_CLOSES = re.compile(rb"(GCC visibility |clang attribute |GCC |pack\s*\(\s*)pop|omp end ")
# These last until the pair around them closes.
_WITHIN_A_PAIR = re.compile(rb"GCC (target|optimize)")
# These apply to one statement, or are saved.
_HARMLESS = re.compile(
    rb"""(?x) $ | (no)?unroll | ivdep | message | warning | nv_ | hd_ | (end)?region | mark | STDC | float_control
    | GCC\ (diagnostic|ivdep|novector|system_header|unroll) | clang\ (diagnostic|force_cuda_host_device|fp|loop)
    | omp\ (atomic|barrier|critical|flush|for|master|ordered|parallel|section|simd|single|task)"""
)
_OF_THE_MAIN_FILE = (b"__BASE_FILE__", b"__INCLUDE_LEVEL__")
# What `push_macro` has put aside is not saved either.
_POPS_LATER = re.compile(rb"#\s*define(?:\\\r?\n|[^\n])*pop_macro")


def survives_precompiling(output: bytes, texts: Iterable[bytes], later_texts: Iterable[bytes]) -> bool:
    """Takes the headers' preprocessed output, the text of their files, and that of the files which follow them."""
    if any(name in text for text in texts for name in _OF_THE_MAIN_FILE):
        return False
    if b"pop_macro" in output and _POPS_LATER.search(output):
        return False
    if any(text.count(b"pop_macro") > text.count(b"push_macro") for text in later_texts):
        return False
    depth = 0
    for pragma in _PRAGMA.findall(output):
        if _OPENS.match(pragma):
            depth += 1
        elif _CLOSES.match(pragma):
            depth -= 1
        elif not (_HARMLESS.match(pragma) or (depth and _WITHIN_A_PAIR.match(pragma))):
            return False
    return not depth
