"""The one HTTP server that the inner Bazel and its pip reach. It runs outside the sandbox, on a Unix socket.

/url/HOST/PATH is a download, /pip/ is a package index, and /cache/ is a disk cache that cannot be written.
"""

import contextlib
import html
import re
import socket
import urllib.parse
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Protocol

from rocm_wheels.building.jax.inner_bazel.agent import MIRROR_PORT, MIRROR_SOCKET
from rocm_wheels.compiling.remote_cache.pipes import listen, serving
from rocm_wheels.stacks.locking.index import project_of

MIRROR = f"http://127.0.0.1:{MIRROR_PORT}"


class Shelf(Protocol):
    """The source of the files that the mirror serves."""

    # For each request that could not be served, the reason.
    misses: dict[str, str]
    # What the user can do about those.
    way_out: str

    def download(self, address: str) -> Path | None:
        """`address` is a URL without its scheme."""

    def package_files(self, project: str) -> Mapping[str, str]:
        """Returns the project's file names, each with its SHA-256 if that is known."""

    def package(self, file: str) -> Path | None: ...


@dataclass
class LockedShelf:
    """Serves only the files in the lock. On disk, each is named after its SHA-256."""

    downloads: Mapping[str, Path]
    packages: Mapping[str, Path]
    misses: dict[str, str] = field(default_factory=dict)
    way_out: str = (
        "The build has no network. To pin what these trees download, run //wheels:jax.lock with the same flags, "
        "--override_repository among them, where the files can be reached."
    )

    def download(self, address: str) -> Path | None:
        if address not in self.downloads:
            self.misses[address] = "it is not in the lock"
        return self.downloads.get(address)

    def package_files(self, project: str) -> Mapping[str, str]:
        # Only pip knows whether one of these files suits it, so note a miss until it downloads one.
        self.misses[project] = "no file in the lock suits it"
        return {name: file.name for name, file in self.packages.items() if project_of(name) == project_of(project)}

    def package(self, file: str) -> Path | None:
        self.misses.pop(project_of(file), None)
        return self.packages.get(file)


def _find(path: str, shelf: Shelf, disk_cache: Path | None) -> Path | bytes | None:
    if address := re.fullmatch(r"/url/(?:[^/]*@)?(.+)", path):
        return shelf.download(address[1])
    if project := re.fullmatch(r"/pip/([\w.-]+)/", path):
        links = (
            f'<a href="../files/{urllib.parse.quote(name)}{f"#sha256={sha256}" * bool(sha256)}">{html.escape(name)}</a>'
            for name, sha256 in shelf.package_files(project_of(project[1])).items()
        )
        return "\n".join(["<!DOCTYPE html>", *links]).encode()
    if file := re.fullmatch(r"/pip/files/(.+)", path):
        return shelf.package(urllib.parse.unquote(file[1]))
    if disk_cache and (blob := re.fullmatch(r"/cache/(ac|cas)/([0-9a-f]{64})", path)):
        stored = disk_cache / blob[1] / blob[2][:2] / blob[2]
        return stored if stored.is_file() else None
    return None


@contextlib.contextmanager
def mirror(session: Path, shelf: Shelf, disk_cache: Path | None) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self) -> None:
            found = _find(self.path, shelf, disk_cache)
            self.send_response(HTTPStatus.NOT_FOUND if found is None else HTTPStatus.OK)
            self.send_header("Content-Type", "text/html" if isinstance(found, bytes) else "application/octet-stream")
            self.send_header(
                "Content-Length", str(found.stat().st_size if isinstance(found, Path) else len(found or b""))
            )
            self.end_headers()
            if isinstance(found, Path):
                with found.open("rb") as file:
                    self.connection.sendfile(file)
            elif found:
                self.wfile.write(found)

        def log_message(self, *_: object, **__: object) -> None:
            pass

    def handle(connection: socket.socket) -> None:
        Handler(connection, ("", 0), None)  # type: ignore[arg-type]

    with serving(listen(str(session / MIRROR_SOCKET)), handle):
        yield
