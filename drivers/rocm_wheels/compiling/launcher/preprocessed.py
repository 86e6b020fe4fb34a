"""Hashes the preprocessor's output (`-E -dD`), leaving out the parts that cannot affect the object."""

import hashlib
import os
import re
from typing import NamedTuple

_DEFINITION = re.compile(rb"\n#(?:define|undef) ([^\s(]+)[^\n]*")
_MARKER = re.compile(rb'\n# (\d+) "([^\n]*)"([ \d]*)(?=\n)')
_PRAGMA = re.compile(rb"#pragma[^\n]*")
_WORD = re.compile(rb'"(?:[^"\\]|\\.)*"|([A-Za-z_$\x80-\xff][\w$\x80-\xff]*)')
_RAW_STRING = re.compile(rb'R"([^\s()\\]{0,16})\(')
_BETWEEN_STRINGS = re.compile(rb'"\s*"')
_ASSEMBLER_INPUT = re.compile(rb'\.inc(?:bin|lude)\s*["\\]', re.I)
# Preprocessing keeps each token's line, but not its column.
_ASK_FOR_COLUMNS = (b"__builtin_COLUMN", b"__builtin_source_location")


class Text(NamedTuple):
    digest: str
    # The files that the output's line markers show as included.
    files: set[str]
    uses_columns: bool
    macros_of_pragmas: set[bytes]
    # Whether inline assembly has `.incbin` or `.include`.
    assembler_reads_files: bool


def summarise(output: bytes) -> Text:
    """The digest does not change with a macro that nothing uses, or with a header that adds no token."""
    output = b"\n" + output
    total = hashlib.sha256()
    # Hash raw strings whole, since a line in one may look like a #define or a line marker and be dropped below.
    for start in _RAW_STRING.finditer(output):
        if (end := output.find(b')%b"' % start[1], start.end())) >= 0:
            total.update(b"%b\0" % output[start.end() : end])
    kept = _macros_of_pragmas(output)
    text = _DEFINITION.sub((lambda line: line[0] if line[1] in kept else b"\n") if kept else b"\n", output)
    before, *parts = _MARKER.split(text)
    total.update(before)
    files = set()
    for line, file, flags, body in zip(parts[::4], parts[1::4], parts[2::4], parts[3::4], strict=True):
        if flags.startswith(b" 1"):
            files.add(os.fsdecode(file))
        if tokens := body.lstrip():
            first = int(line) + body.count(b"\n", 0, len(body) - len(tokens))
            total.update(b"\0%d %b %d\n" % (first, file, b"3" in flags))
            total.update(tokens.rstrip())
    uses_columns = any(name in text for name in _ASK_FOR_COLUMNS)
    joined = _BETWEEN_STRINGS.sub(b"", b"".join(parts[3::4]))
    return Text(total.hexdigest(), files, uses_columns, kept, bool(_ASSEMBLER_INPUT.search(joined)))


def _macros_of_pragmas(output: bytes) -> set[bytes]:
    """Returns the macros that pragmas use. The N of `#pragma unroll N` is expanded only after preprocessing."""
    definitions: dict[bytes, list[bytes]] = {}
    for line in _DEFINITION.finditer(output):
        definitions.setdefault(line[1], []).append(line[0])
    reached = set()
    ahead = list(set(_PRAGMA.findall(output)))
    while ahead:
        if b"##" in (text := ahead.pop()):
            return set(definitions)
        for word in _WORD.findall(text):
            if word in definitions and word not in reached:
                reached.add(word)
                ahead += definitions[word]
    return reached
