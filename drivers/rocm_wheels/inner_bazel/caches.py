"""Gives the inner Bazel the outer one's caches. The remote one is reached through a Unix socket and nothing else."""

import asyncio
import contextlib
import ssl
import threading
import urllib.parse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.errors import UserError
from rocm_wheels.host import Host
from rocm_wheels.inner_bazel.mirror import MIRROR
from rocm_wheels.inner_bazel.outer_flags import OuterFlags
from rocm_wheels.inner_bazel.pipes import listen
from rocm_wheels.inner_bazel.session import SESSION
from rocm_wheels.sandbox import layout
from rocm_wheels.web import Client, shown, tls_context

DISK_CACHE = f"{layout.CACHE}/actions"

_SOCKET = "cache.socket"
_PORTS = {"http": 80, "https": 443, "grpc": 80, "grpcs": 443}
_PASSED_ON = ("remote_accept_cached", "remote_instance_name", "remote_timeout")
_CHUNK_BYTES = 1 << 18


@dataclass(frozen=True)
class Remote:
    # A Unix socket's path, or a host and a port.
    address: str | tuple[str, int]
    tls: ssl.SSLContext | None
    server_name: str
    # The inner Bazel speaks in the clear, and the relay adds TLS.
    flags: Sequence[str]
    uploads: bool


@dataclass(frozen=True)
class Caches:
    disk: Path | None = None
    remote: Remote | None = None

    def flags(self, *, read_only: bool) -> list[str]:
        """Bazel cannot read a disk cache without writing to it, so a reader gets it from the mirror."""
        disk = DISK_CACHE if self.disk and not read_only else ""
        served = [f"--remote_cache={MIRROR}/cache" if self.disk and read_only else "--remote_cache="]
        uploads = self.remote is not None and self.remote.uploads and not read_only
        return [
            f"--disk_cache={disk}",
            *(self.remote.flags if self.remote else served),
            f"--remote_upload_local_results={str(uploads).lower()}",
        ]


def outer_caches(flags: OuterFlags, host: Host) -> Caches:
    """Where the outer Bazel has no disk cache, the inner one has its own, lest one edit recompile XLA."""
    disk = host.cache / "actions" if flags.last("disk_cache") is None else flags.path("disk_cache")
    return Caches(disk, _remote(flags, url) if (url := flags.last("remote_cache")) else None)


def _remote(flags: OuterFlags, url: str) -> Remote:
    proxy = flags.last("remote_proxy") or ""
    if url.startswith("unix:"):
        url, proxy = "grpc://localhost", url
    url = url if "://" in url else f"grpcs://{url}"
    try:
        parts = urllib.parse.urlsplit(url)
        scheme, server, port = parts.scheme.lower(), parts.hostname or "", parts.port or _PORTS[parts.scheme.lower()]
    except (ValueError, KeyError):
        raise UserError(f"JAX's Bazel cannot use --remote_cache={shown(url)}. Give an HTTP or gRPC URL.") from None
    headers = [*flags.values.get("remote_header", []), *flags.values.get("remote_cache_header", [])]
    if (login := Client().authorization(url)) and not any(it.lower().startswith("authorization=") for it in headers):
        headers.append(f"Authorization={login}")
    place = f"[{server}]" if ":" in server else server
    inner = [
        f"--remote_cache={scheme.removesuffix('s')}://{place}:{port}{parts.path}",
        f"--remote_proxy=unix:{SESSION}/{_SOCKET}",
        *(f"--remote_header={header}" for header in headers),
        *(f"--{name}={value}" for name in _PASSED_ON if (value := flags.last(name))),
    ]
    return Remote(
        address=str(flags.place(proxy.removeprefix("unix:"))) if proxy else (server, port),
        tls=_tls(flags, is_grpc=scheme == "grpcs") if scheme.endswith("s") else None,
        server_name=server,
        flags=inner,
        # A command line that is not known might forbid it.
        uploads=flags.knows_command_line and flags.is_on("remote_upload_local_results"),
    )


def _tls(flags: OuterFlags, *, is_grpc: bool) -> ssl.SSLContext:
    files = {name: flags.path(name) for name in ("tls_certificate", "tls_client_certificate", "tls_client_key")}
    authority, certificate, key = files.values()
    try:
        context = ssl.create_default_context(cafile=authority) if authority else tls_context()
        if certificate:
            context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        named = " and ".join(f"--{name}={file}" for name, file in files.items() if file)
        raise UserError(f"cannot load {named}: {error}. Give PEM files with no password.") from error
    context.set_alpn_protocols(["h2" if is_grpc else "http/1.1"])
    return context


@contextlib.contextmanager
def relay(session: Path, remote: Remote | None) -> Iterator[None]:
    """A TLS socket cannot be read and written by two threads, so this runs an event loop."""
    if remote is None:
        yield
        return

    async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with contextlib.closing(sink), contextlib.suppress(OSError):
            while chunk := await source.read(_CHUNK_BYTES):
                sink.write(chunk)
                await sink.drain()

    async def handle(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        name = remote.server_name if remote.tls else None
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            if isinstance(remote.address, str):
                far = await asyncio.open_unix_connection(remote.address, ssl=remote.tls, server_hostname=name)
            else:
                far = await asyncio.open_connection(*remote.address, ssl=remote.tls, server_hostname=name)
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
