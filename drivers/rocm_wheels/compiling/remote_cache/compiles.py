"""Shares the compile cache between machines. The build sees only a Unix socket, not the server or its login."""

import contextlib
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.base.host import Host
from rocm_wheels.base.web import check_login, shown
from rocm_wheels.compiling.launcher import shared
from rocm_wheels.compiling.remote_cache import redis
from rocm_wheels.compiling.remote_cache.client import HttpCache
from rocm_wheels.compiling.remote_cache.outer_flags import OuterFlags, read_outer_flags
from rocm_wheels.compiling.remote_cache.pipes import listen, serving
from rocm_wheels.compiling.remote_cache.relay import PAUSE_SECONDS, Counts, Relay
from rocm_wheels.compiling.remote_cache.server import Server, bazels_server, server_at
from rocm_wheels.sandbox.bubblewrap import Sandbox

URL_VARIABLE = "ROCM_WHEELS_SHARED_CACHE"
WRITE_VARIABLE = "ROCM_WHEELS_SHARED_CACHE_WRITE"

_YES, _NO = ("1", "true", "yes", "on"), ("0", "false", "no", "off")
_ONLY_GRPC = (
    "note: a gRPC remote cache shares whole steps, and no single compiles. To share those too, "
    f"set {URL_VARIABLE} to an HTTP cache's URL. Set it to `off` to do without."
)


@dataclass(frozen=True)
class Sharing:
    server: Server
    reads: bool
    writes: bool


@dataclass(frozen=True)
class SharedCompiles:
    counts: Counts = field(default_factory=Counts)
    # Holds the socket. None if nothing is shared.
    folder: Path | None = None

    def enter(self, sandbox: Sandbox) -> Sandbox:
        return sandbox.plus(read_only={shared.FOLDER: self.folder}) if self.folder else sandbox


def choose_sharing(environment: Mapping[str, str]) -> Sharing | None:
    """Decides the server and the access. A remote worker sees no Bazel flags, so only the variables count there."""
    url, may_write = environment.get(URL_VARIABLE, "").strip(), _switch(environment, WRITE_VARIABLE)
    if url.lower() in _NO:
        return None
    flags = _outer_flags(environment)
    if url:
        server = _named_server(url, environment)
    elif _is_http(flags.last("remote_cache") or "") and (bazels := bazels_server(flags, environment)):
        server = bazels
    else:
        return None
    # By default, write only if Bazel's command line is known, since it might forbid uploads. A flag that forbids them
    # wins over the variable.
    may_write = flags.knows_command_line if may_write is None else may_write
    return Sharing(
        server, flags.is_on("remote_accept_cached"), may_write and flags.is_on("remote_upload_local_results")
    )


@contextlib.contextmanager
def shared_compiles(
    host: Host, compile_cache: str, folder: Path, *, label: str, read_only: bool = False, copies: Path | None = None
) -> Iterator[SharedCompiles]:
    """Serves a socket in `folder`, if the user named a server, and prints the hits and uploads at the end.

    For `copies`, see Relay.
    """
    sharing = None if compile_cache == "off" else choose_sharing(host.environment)
    if not sharing:
        # Shards, which pass `copies`, stay quiet, so that only the final build step prints this note.
        if compile_cache != "off" and not copies and _has_only_grpc(host.environment):
            print(_ONLY_GRPC, file=sys.stderr)
        yield SharedCompiles()
        return
    # Whoever reaches the socket acts with the user's login.
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with contextlib.closing(HttpCache(sharing.server)) as cache:
        relay = Relay(cache, reads=sharing.reads, writes=sharing.writes and not read_only, copies=copies)
        try:
            if relay.uploads.is_allowed:
                (folder / shared.TAKES_UPLOADS).touch()
            with serving(listen(str(folder / shared.SOCKET)), lambda client: redis.answer(client, relay)):
                yield SharedCompiles(relay.counts, folder)
        finally:
            # The folder stays, since a failed build's shell mounts it.
            for name in (shared.SOCKET, shared.TAKES_UPLOADS):
                (folder / name).unlink(missing_ok=True)
            print(_describe(label, sharing.server, relay), file=sys.stderr)


def _outer_flags(environment: Mapping[str, str]) -> OuterFlags:
    workspace = environment.get("workspace")
    return read_outer_flags(environment, Path(workspace)) if workspace else OuterFlags({}, Path(), Path(), False)


def _has_only_grpc(environment: Mapping[str, str]) -> bool:
    if environment.get(URL_VARIABLE, "").strip():
        return False
    url = _outer_flags(environment).last("remote_cache") or ""
    return bool(url) and not _is_http(url)


def _is_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def _named_server(url: str, environment: Mapping[str, str]) -> Server:
    if not _is_http(url):
        # With no scheme, `shown` would not find the login.
        raise UserError(
            f"{URL_VARIABLE} is {shown(url).rpartition('@')[2]!r}. "
            "Give it a URL that starts with http:// or https://, or `off`."
        )
    check_login(url, URL_VARIABLE)
    server = server_at(url, URL_VARIABLE, environment)
    if not server.name:
        raise UserError(f"{URL_VARIABLE} is {shown(url)!r}, which names no server. Add its name.")
    return server


def _switch(environment: Mapping[str, str], name: str) -> bool | None:
    value = environment.get(name, "").strip()
    if value and value.lower() not in (*_YES, *_NO):
        raise UserError(f"{name} is {value!r}. Give it 1 or 0, or unset it.")
    return value.lower() in _YES if value else None


def _describe(label: str, server: Server, relay: Relay) -> str:
    counts = relay.counts
    text = (
        f"{label}: shared compile cache {printable(server.url())}{'' if relay.uploads.is_allowed else ' (read only)'}: "
        f"hits {counts.hits}, uploads {counts.uploads}, failures {counts.failures}"
    )
    lanes = {"look-ups": relay.look_ups, "uploads": relay.uploads}
    if paused := [f"{name} ({lane.complaint})" for name, lane in lanes.items() if lane.complaint]:
        return (
            f"{text}\nwarning: the shared compile cache kept failing, so the build went without "
            f"{' and '.join(paused)} for {PAUSE_SECONDS / 60:.0f} minutes at a time. This costs only time. "
            f"Check the server and the login, or set {URL_VARIABLE}=off."
        )
    return f"{text} (the last: {relay.last_failure})" if counts.failures else text
