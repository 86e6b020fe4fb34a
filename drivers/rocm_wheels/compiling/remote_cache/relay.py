"""Passes a build's look-ups and uploads on to the server, counts them, and pauses them if the server keeps failing."""

import contextlib
import re
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.compiling.launcher.settings import SHORTCUTS
from rocm_wheels.compiling.remote_cache import entries
from rocm_wheels.compiling.remote_cache.client import SLOWEST_BYTES_PER_SECOND, CacheError, HttpCache

MOST_STRIKES = 5
PAUSE_SECONDS = 300.0
SLOW_SECONDS = 3.0

# Each success cancels a tenth of a strike, so a server that fails over one request in ten is paused in the end.
_FORGIVEN_PER_SUCCESS = 0.1
# sccache tries the cache out under this key.
_PROBE = b".sccache_check"
_MOST_HEADER_BYTES = 64


@dataclass
class Counts:
    # These count compiles. Each pass of a split compile counts as one.
    hits: int = 0
    uploads: int = 0
    # This counts requests.
    failures: int = 0


@dataclass
class Lane:
    """The state of look-ups or of uploads, which are paused separately.

    A server that refuses uploads can still be read, and uploads repair one whose entries are damaged.
    """

    is_allowed: bool
    strikes: float = 0
    paused_until: float = 0
    # What last went wrong, if that led to a pause.
    complaint: str = ""

    def is_open(self) -> bool:
        return self.is_allowed and time.monotonic() >= self.paused_until

    def note(self, fault: str) -> None:
        self.strikes = min(MOST_STRIKES, self.strikes + 1) if fault else max(0, self.strikes - _FORGIVEN_PER_SUCCESS)
        if self.strikes == MOST_STRIKES:
            self.paused_until, self.complaint = time.monotonic() + PAUSE_SECONDS, fault


@dataclass
class _Request:
    size: int = 0


class Relay:
    """Forwards requests to the server. The build sees any failure as a cache miss."""

    def __init__(self, cache: HttpCache, *, reads: bool, writes: bool, copies: Path | None) -> None:
        """The folder `copies` gets each entry that ccache fetches, under the name that its file storage uses."""
        self.counts = Counts()
        self.look_ups = Lane(reads)
        self.uploads = Lane(writes)
        self.last_failure = ""
        self._cache = cache
        self._copies = copies
        self._lock = threading.Lock()

    def get(self, key: bytes) -> bytes | None:
        if self.look_ups.is_open() and not key.endswith(_PROBE):
            with self._watched(self.look_ups) as request:
                if entry := entries.fetch(self._cache, key):
                    request.size = len(entry)
                    with self._lock:
                        self.counts.hits += _is_compile(entry)
                        if self._copies and (name := re.fullmatch(rb"ccache:([0-9a-z]{1,64})", key)):
                            (self._copies / name[1].decode()).write_bytes(entry)
                return entry
        return None

    def has(self, key: bytes) -> bool:
        if self.look_ups.is_open() and self.uploads.is_open():
            with self._watched(self.look_ups):
                return entries.locate(self._cache, key) is not None
        return False

    def put(self, key: bytes, entry: bytes) -> None:
        if self.uploads.is_open() and not key.endswith(_PROBE):
            with self._watched(self.uploads) as request:
                request.size = len(entry)
                entries.store(self._cache, key, entry)
                with self._lock:
                    self.counts.uploads += _is_compile(entry)

    @contextlib.contextmanager
    def _watched(self, lane: Lane) -> Iterator[_Request]:
        request, started, failure = _Request(), time.monotonic(), ""
        try:
            yield request
        except CacheError as error:
            failure = str(error)
        is_slow = time.monotonic() - started > SLOW_SECONDS + request.size / SLOWEST_BYTES_PER_SECOND
        with self._lock:
            lane.note(failure or ("slow answers" if is_slow else ""))
            self.counts.failures += bool(failure)
            self.last_failure = failure or self.last_failure


def _is_compile(entry: bytes) -> bool:
    """Tells a compile's result from a shortcut, by the length-prefixed namespace in ccache's entry header."""
    namespace = bytes([len(SHORTCUTS)]) + SHORTCUTS.encode()
    return not (entry.startswith(b"\xcc\xac") and namespace in entry[:_MOST_HEADER_BYTES])
