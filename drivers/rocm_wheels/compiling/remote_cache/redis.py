"""Answers the few Redis commands that a compile cache sends.

It is the one protocol that both ccache and sccache speak over a Unix socket, so the sandbox needs no network.
"""

import re
import socket
from typing import BinaryIO, Protocol

from rocm_wheels.compiling.remote_cache.entries import MOST_BYTES

_MOST_WORDS = 4
_MOST_WORD_BYTES = 1 << 10


class Entries(Protocol):
    def get(self, key: bytes) -> bytes | None: ...

    def has(self, key: bytes) -> bool: ...

    def put(self, key: bytes, entry: bytes) -> None: ...


def answer(connection: socket.socket, entries: Entries) -> None:
    """Serves one client, until it leaves or sends what is no command."""
    with connection.makefile("rb") as stream:
        while command := _read_command(stream):
            connection.sendall(_reply(command, entries))


def _reply(command: list[bytes], entries: Entries) -> bytes:
    match command:
        case [b"GET", key]:
            entry = entries.get(key)
            return b"$-1\r\n" if entry is None else b"$%d\r\n%b\r\n" % (len(entry), entry)
        case [b"EXISTS", key]:
            return b":%d\r\n" % entries.has(key)
        case [b"SET", key, entry]:
            if entry:
                entries.put(key, entry)
            return b"+OK\r\n"
        case [b"PING"]:
            return b"+PONG\r\n"
    return b"-ERR unknown command\r\n"


def _read_command(stream: BinaryIO) -> list[bytes]:
    words: list[bytes] = []
    if (count := _read_length(stream, b"*")) is None or count > _MOST_WORDS:
        return []
    for _ in range(count):
        if (size := _read_length(stream, b"$")) is None:
            return []
        is_entry = words[:1] == [b"SET"] and len(words) == 2
        if size > (MOST_BYTES if is_entry else _MOST_WORD_BYTES):
            # Read and discard an oversized word. Closing the socket instead would kill the client with SIGPIPE.
            while size and (skipped := stream.read(min(size, 1 << 20))):
                size -= len(skipped)
        words.append(stream.read(size))
        # A client that was killed leaves half an entry.
        if stream.read(2) != b"\r\n":
            return []
    return words


def _read_length(stream: BinaryIO, mark: bytes) -> int | None:
    line = re.fullmatch(rb"(.)([0-9]+)\r\n", stream.readline(16))
    return int(line[2]) if line and line[1] == mark else None
