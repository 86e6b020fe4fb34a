"""Unix sockets, and byte relays between sockets.

The inner Bazel's agent uses this too, so it imports nothing of rocm_wheels.
"""

import contextlib
import os
import socket
import threading
from collections.abc import Callable, Iterator

_CHUNK_BYTES = 1 << 18


@contextlib.contextmanager
def short_path(path: str) -> Iterator[str]:
    """Yields a short alias for a socket's path. An address holds at most 107 bytes, and the path can be longer."""
    folder = os.open(os.path.dirname(path), os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{os.path.basename(path)}"
    finally:
        os.close(folder)


def listen(path: str) -> socket.socket:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)
    listener = socket.socket(socket.AF_UNIX)
    with short_path(path) as address:
        listener.bind(address)
    listener.listen(socket.SOMAXCONN)
    return listener


def connect(path: str, timeout: float | None = None) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(timeout)
    try:
        with short_path(path) as address:
            connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


@contextlib.contextmanager
def serving(listener: socket.socket, handle: Callable[[socket.socket], object]) -> Iterator[None]:
    """Hands each connection to `handle`, on a thread of its own."""

    def answer(connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            handle(connection)

    def accept() -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=answer, args=(listener.accept()[0],), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    with listener:
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def join(near: socket.socket, far: socket.socket) -> None:
    """Copies both ways until either side ends."""

    def copy(source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while chunk := source.recv(_CHUNK_BYTES):
                sink.sendall(chunk)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    with far:
        other_way = threading.Thread(target=copy, args=(far, near), daemon=True)
        other_way.start()
        copy(near, far)
        other_way.join()
