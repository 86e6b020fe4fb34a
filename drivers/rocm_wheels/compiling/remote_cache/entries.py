"""Stores compile cache entries in the form of Bazel's action results, so that any Bazel HTTP cache accepts them.

cas/SHA256 holds the entry. ac/NAME holds an ActionResult with one output file, whose path is NAME again and whose
digest is the entry's. So an answer that is damaged, or that belongs to another key, can be detected.
"""

import hashlib
import re
from collections.abc import Iterator

from rocm_wheels.compiling.remote_cache.client import CacheError, HttpCache

MOST_BYTES = 256 << 20

# Bazel names a result by the hash of an Action message, and no such message starts with this prefix. So a build cannot
# choose a key that reads or overwrites one of Bazel's own results. The number is the format's version.
_PREFIX = b"rules_rocm compile cache 1\n"
_MOST_RESULT_BYTES = 1 << 16
# Field numbers of the Remote Execution API: in ActionResult, in OutputFile and in Digest.
_OUTPUT_FILES = 2
_PATH, _DIGEST = 1, 2
_HASH, _SIZE = 1, 2
_NUMBER, _BYTES = 0, 2
_DAMAGED = "a damaged entry"


def fetch(cache: HttpCache, key: bytes) -> bytes | None:
    if not (found := locate(cache, key)):
        return None
    sha256, size = found
    entry = cache.get(f"cas/{sha256}", size)
    if entry is not None and hashlib.sha256(entry).hexdigest() != sha256:
        raise CacheError(_DAMAGED)
    return entry


def locate(cache: HttpCache, key: bytes) -> tuple[str, int] | None:
    """Returns the entry's hash and size."""
    name = _name_of(key)
    result = cache.get(f"ac/{name}", _MOST_RESULT_BYTES)
    if result is None:
        return None
    file = _field(result, _OUTPUT_FILES)
    digest = _field(file, _DIGEST)
    sha256, size = _field(digest, _HASH), _field(digest, _SIZE)
    if (
        _field(file, _PATH) != name.encode()
        or not (isinstance(sha256, bytes) and re.fullmatch(rb"[0-9a-f]{64}", sha256))
        or not (isinstance(size, int) and size <= MOST_BYTES)
    ):
        raise CacheError(_DAMAGED)
    return sha256.decode(), size


def store(cache: HttpCache, key: bytes, entry: bytes) -> None:
    name, sha256 = _name_of(key), hashlib.sha256(entry).hexdigest()
    digest = _encoded(_HASH, sha256.encode()) + _encoded(_SIZE, len(entry))
    cache.put(f"cas/{sha256}", entry)
    cache.put(f"ac/{name}", _encoded(_OUTPUT_FILES, _encoded(_PATH, name.encode()) + _encoded(_DIGEST, digest)))


def _name_of(key: bytes) -> str:
    return hashlib.sha256(_PREFIX + key).hexdigest()


# The drivers' Python has no protobuf library, and these messages need only two kinds of field.
def _encoded(field: int, value: bytes | int) -> bytes:
    if isinstance(value, int):
        return _varint(field << 3 | _NUMBER) + _varint(value)
    return _varint(field << 3 | _BYTES) + _varint(len(value)) + value


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _field(message: bytes | int | None, wanted: int) -> bytes | int | None:
    """Returns one field of a protobuf message, skipping any others, or None if it is missing or cannot be parsed."""
    rest = iter(message if isinstance(message, bytes) else b"")
    while (tag := _next_varint(rest)) is not None and tag & 7 in (_NUMBER, _BYTES):
        if (number := _next_varint(rest)) is None:
            break
        value = number if tag & 7 == _NUMBER else bytes(byte for _, byte in zip(range(number), rest, strict=False))
        if tag >> 3 == wanted:
            return value
    return None


def _next_varint(rest: Iterator[int]) -> int | None:
    number = 0
    for shift, byte in zip(range(0, 64, 7), rest, strict=False):
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    return None
