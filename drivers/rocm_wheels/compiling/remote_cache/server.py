"""Where a remote cache is, and how to log in there."""

import ssl
import urllib.parse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.web import Client, shown, tls_context
from rocm_wheels.compiling.remote_cache.outer_flags import OuterFlags

_PORTS = {"http": 80, "https": 443, "grpc": 80, "grpcs": 443}


@dataclass(frozen=True)
class Server:
    # "http" or "grpc".
    protocol: str
    name: str
    port: int
    path: str
    tls: ssl.SSLContext | None
    # Each is NAME=VALUE, and may hold a secret.
    headers: Sequence[str] = field(repr=False)
    # A Unix socket to connect to in place of the name and the port.
    proxy: str = ""

    def url(self, *, with_tls: bool = True) -> str:
        """Returns the URL without any login, so that it is safe to print."""
        scheme = self.protocol + ("s" if self.tls and with_tls else "")
        return f"{scheme}://{f'[{self.name}]' if ':' in self.name else self.name}:{self.port}{self.path}"


def server_at(url: str, setting: str, environment: Mapping[str, str]) -> Server:
    """The login is the URL's or that of .netrc. `environment` is the user's, which Bazel withholds from actions."""
    try:
        parts = urllib.parse.urlsplit(url)
        default_port = _PORTS[parts.scheme]
        name, port = parts.hostname or "", parts.port or default_port
    except (ValueError, KeyError):
        raise UserError(f"cannot use {setting}={shown(url)}. Give a URL such as https://cache.example.com.") from None
    protocol = parts.scheme.removesuffix("s")
    netrc = environment.get("NETRC") or Path(environment.get("HOME") or "/", ".netrc")
    login = Client(str(netrc)).authorization(url)
    authority = environment.get("SSL_CERT_FILE")
    tls = None if protocol == parts.scheme else _tls(protocol, f"SSL_CERT_FILE={authority}", authority)
    return Server(protocol, name, port, parts.path, tls, [f"Authorization={login}"] if login else [])


def bazels_server(flags: OuterFlags, environment: Mapping[str, str]) -> Server | None:
    """Returns the server of --remote_cache, with all that Bazel's other flags say of it."""
    url, proxy = flags.last("remote_cache"), flags.last("remote_proxy")
    if not url:
        return None
    if url.startswith("unix:"):
        url, proxy = "grpc://localhost", url
    server = server_at(url if "://" in url else f"grpcs://{url}", "--remote_cache", environment)
    headers = [*flags.values.get("remote_header", []), *flags.values.get("remote_cache_header", [])]
    if not any(header.lower().startswith("authorization=") for header in headers):
        headers += server.headers
    files = {name: flags.path(name) for name in ("tls_certificate", "tls_client_certificate", "tls_client_key")}
    if server.tls and (named := " and ".join(f"--{name}={file}" for name, file in files.items() if file)):
        server = replace(server, tls=_tls(server.protocol, named, *files.values()))
    return replace(server, headers=headers, proxy=str(flags.place(proxy.removeprefix("unix:"))) if proxy else "")


def _tls(
    protocol: str, named: str, authority: str | Path | None, certificate: Path | None = None, key: Path | None = None
) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=authority) if authority else tls_context()
        if certificate:
            context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise UserError(f"cannot load {named}: {error}. Give PEM files with no password.") from error
    context.set_alpn_protocols(["h2" if protocol == "grpc" else "http/1.1"])
    return context
