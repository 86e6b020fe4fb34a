"""A client for an HTTP cache, with limits on the time and the size of each request."""

import contextlib
import http.client
import io
import socket
import ssl
import threading
import time
import urllib.parse
from collections import deque
from http import HTTPStatus

from rocm_wheels.compiling.remote_cache.pipes import connect
from rocm_wheels.compiling.remote_cache.server import Server

TIMEOUT_SECONDS = 10.0
# This is low because many jobs share one network connection.
SLOWEST_BYTES_PER_SECOND = 128 << 10

# A gateway may silently drop an idle connection, and reusing it would cost a whole timeout.
_IDLE_SECONDS = 30
_CHUNK_BYTES = 1 << 16
_ERROR_PAGE_BYTES = 1 << 16
_ABSENT = (HTTPStatus.NOT_FOUND, HTTPStatus.NO_CONTENT)


class CacheError(Exception):
    """The message holds nothing that was sent or received, since either could hold a secret."""


class _Connection(http.client.HTTPConnection):
    def __init__(self, server: Server) -> None:
        self.default_port = http.client.HTTPS_PORT if server.tls else http.client.HTTP_PORT
        super().__init__(server.name, server.port, timeout=TIMEOUT_SECONDS, blocksize=_CHUNK_BYTES)
        self._server = server

    def connect(self) -> None:
        if self._server.proxy:
            self.sock = connect(self._server.proxy, TIMEOUT_SECONDS)
        else:
            super().connect()
        if self._server.tls:
            self.sock = self._server.tls.wrap_socket(self.sock, server_hostname=self._server.name)


class HttpCache:
    """Threads may share one. It follows no redirect, so the login goes to no other server."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._prefix = urllib.parse.quote(server.path.rstrip("/"), safe="/%:@,;=+&$!*'()", errors="surrogateescape")
        self._headers = {name: value for name, _, value in (header.partition("=") for header in server.headers)}
        self._idle: deque[tuple[float, _Connection]] = deque()

    def get(self, path: str, most_bytes: int) -> bytes | None:
        """Reads one byte past the limit at most, so that the caller can tell an answer that is too long."""
        status, content = self._ask("GET", path, b"", most_bytes)
        if status != HTTPStatus.OK and status not in _ABSENT:
            raise CacheError(f"status {status}")
        return content if status == HTTPStatus.OK else None

    def put(self, path: str, content: bytes) -> None:
        status, _ = self._ask("PUT", path, content, _ERROR_PAGE_BYTES)
        if not HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES:
            raise CacheError(f"status {status}")

    def close(self) -> None:
        for _, connection in self._idle.copy():
            connection.close()

    def _take_idle(self) -> _Connection | None:
        with contextlib.suppress(IndexError):
            while True:
                since, connection = self._idle.pop()
                if time.monotonic() - since < _IDLE_SECONDS:
                    return connection
                connection.close()
        return None

    def _ask(self, method: str, path: str, content: bytes, most_bytes: int) -> tuple[int, bytes]:
        try:
            if connection := self._take_idle():
                # The server may have closed it meanwhile.
                with contextlib.suppress(ConnectionError, ssl.SSLEOFError, ssl.SSLZeroReturnError):
                    return self._exchange(connection, method, path, content, most_bytes)
            return self._exchange(_Connection(self._server), method, path, content, most_bytes)
        except TimeoutError:
            raise CacheError("no answer in time") from None
        except OSError as error:
            raise CacheError(error.strerror or "the connection was closed") from None
        except http.client.HTTPException:
            raise CacheError("an answer that is not HTTP") from None
        except ValueError:
            raise CacheError("a name or a header that HTTP cannot carry") from None

    def _exchange(
        self, connection: _Connection, method: str, path: str, content: bytes, most_bytes: int
    ) -> tuple[int, bytes]:
        with contextlib.ExitStack() as unless_kept:
            unless_kept.callback(connection.close)
            if not connection.sock:
                connection.connect()
            headers = self._headers | ({"Content-Length": str(len(content))} if method == "PUT" else {})
            with _Deadline(connection.sock, TIMEOUT_SECONDS + (len(content) + most_bytes) / SLOWEST_BYTES_PER_SECOND):
                connection.request(method, f"{self._prefix}/{path}", io.BytesIO(content) if content else None, headers)
                with connection.getresponse() as response:
                    answer = response.read(most_bytes + 1)
                    is_finished = response.isclosed()
            if is_finished:
                unless_kept.pop_all()
                self._idle.append((time.monotonic(), connection))
            return response.status, answer


class _Deadline:
    """Limits the time of a whole request. A socket's own timeout restarts with each byte that arrives."""

    def __init__(self, connection: socket.socket, seconds: float) -> None:
        self._connection = connection
        self._has_passed = False
        self._timer = threading.Timer(seconds, self._cut)
        self._timer.daemon = True

    def __enter__(self) -> None:
        self._timer.start()

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        if self._has_passed:
            raise TimeoutError

    def _cut(self) -> None:
        self._has_passed = True
        with contextlib.suppress(OSError):
            # Bypass SSLSocket.shutdown, which would discard the TLS state that the reading thread is still using.
            socket.socket.shutdown(self._connection, socket.SHUT_RDWR)
