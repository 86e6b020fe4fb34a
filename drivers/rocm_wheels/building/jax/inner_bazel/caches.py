"""Lets the inner Bazel use the outer Bazel's caches. It reaches the remote cache only through a Unix socket."""

import asyncio
import contextlib
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.cache_folder import ACTIONS
from rocm_wheels.base.host import Host
from rocm_wheels.building.jax.inner_bazel.mirror import MIRROR
from rocm_wheels.building.jax.inner_bazel.session import SESSION
from rocm_wheels.compiling.remote_cache.outer_flags import OuterFlags, read_outer_flags
from rocm_wheels.compiling.remote_cache.pipes import listen
from rocm_wheels.compiling.remote_cache.server import Server, bazels_server
from rocm_wheels.sandbox import layout

DISK_CACHE = f"{layout.CACHE}/actions"

_SOCKET = "cache.socket"
_PASSED_ON = ("remote_accept_cached", "remote_instance_name", "remote_timeout")
_CHUNK_BYTES = 1 << 18


@dataclass(frozen=True)
class Remote:
    server: Server
    # Flags for the inner Bazel. It connects without TLS, and the relay adds that.
    flags: Sequence[str]
    uploads: bool


@dataclass(frozen=True)
class Caches:
    disk: Path | None = None
    remote: Remote | None = None

    def flags(self, *, read_only: bool) -> list[str]:
        """Bazel has no read-only disk cache, so with `read_only` the mirror serves that cache over HTTP."""
        disk = DISK_CACHE if self.disk and not read_only else ""
        served = [f"--remote_cache={MIRROR}/cache" if self.disk and read_only else "--remote_cache="]
        uploads = self.remote is not None and self.remote.uploads and not read_only
        return [
            f"--disk_cache={disk}",
            *(self.remote.flags if self.remote else served),
            f"--remote_upload_local_results={str(uploads).lower()}",
        ]


def outer_caches(host: Host) -> Caches:
    """If the outer Bazel names no disk cache, the inner one gets its own, so that an edit does not rebuild XLA."""
    flags = read_outer_flags(host.environment, Path(host.environment["workspace"]))
    disk = host.cache / ACTIONS if flags.last("disk_cache") is None else flags.path("disk_cache")
    server = bazels_server(flags, host.environment)
    return Caches(disk, _remote(flags, server) if server else None)


def _remote(flags: OuterFlags, server: Server) -> Remote:
    inner = [
        f"--remote_cache={server.url(with_tls=False)}",
        f"--remote_proxy=unix:{SESSION}/{_SOCKET}",
        *(f"--remote_header={header}" for header in server.headers),
        *(f"--{name}={value}" for name in _PASSED_ON if (value := flags.last(name))),
    ]
    # If the outer command line is unknown, do not upload: it might have forbidden that.
    return Remote(server, inner, uploads=flags.knows_command_line and flags.is_on("remote_upload_local_results"))


@contextlib.contextmanager
def relay(session: Path, remote: Remote | None) -> Iterator[None]:
    """Relays a Unix socket to the remote cache. It uses asyncio, since two threads cannot share a TLS socket."""
    if remote is None:
        yield
        return

    async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with contextlib.closing(sink), contextlib.suppress(OSError):
            while chunk := await source.read(_CHUNK_BYTES):
                sink.write(chunk)
                await sink.drain()

    async def handle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tls, name = remote.server.tls, remote.server.name if remote.server.tls else None
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            if remote.server.proxy:
                far = await asyncio.open_unix_connection(remote.server.proxy, ssl=tls, server_hostname=name)
            else:
                far = await asyncio.open_connection(
                    remote.server.name, remote.server.port, ssl=tls, server_hostname=name
                )
            await asyncio.gather(copy(reader, far[1]), copy(far[0], writer))

    async def serve() -> None:
        server = await asyncio.start_server(handle, sock=listener)
        await asyncio.to_thread(done.wait)
        server.close()

    listener, done = listen(str(session / _SOCKET)), threading.Event()
    thread = threading.Thread(target=lambda: asyncio.run(serve()))
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
