"""Opens URLs with the user's proxies, certificates and logins, and keeps logins out of messages."""

import base64
import contextlib
import functools
import http.client
import netrc
import os
import re
import ssl
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from typing import Any

from rocm_wheels.base.errors import UserError, without_login

TIMEOUT_SECONDS = 60
# The drivers' own OpenSSL looks only where Debian keeps certificates.
_CERTIFICATE_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/cert.pem", "/etc/ssl/ca-bundle.pem")


class NotServedError(UserError):
    """The server answered that it has nothing at a URL."""


def shown(text: str) -> str:
    """Drops the logins and queries of the URLs in a text, since either may hold a secret."""
    # What follows a colon and is no port is a password, though it may hold a slash.
    text = re.sub(r"(?<=://)[^/\s:\[]*:(?!\d+/)\S*@", "", without_login(text))
    return re.sub(r"(://[^\s?]*)\?\S*", r"\1", text)


def check_login(url: str, what: str) -> None:
    """Refuses a user's URL in which a login cannot be told from the rest, so no part of it is safe to show."""
    parts = re.fullmatch(r"(?!file:)[\w+]+://([^/?#]*)(.*)", url, re.S)
    if not parts:
        return
    login, _, server = parts[1].rpartition("@")
    if "@" in parts[2] or re.search(r"[\s\[\]]", login) or not re.fullmatch(r"(\[.*\]|[^:]*)(:\d*)?", server):
        raise UserError(
            f"{what} has a URL with a stray @ or a port that is no number. It may hold a password, so it is not shown. "
            "Percent-encode the login's special characters (/ as %2F, ? as %3F, # as %23), and any other @ as %40."
        )


def _origin(url: str) -> tuple[str, str]:
    parts = urllib.parse.urlsplit(url)
    return parts.scheme, parts.netloc.rpartition("@")[2].lower()


def tls_context() -> ssl.SSLContext:
    paths = ssl.get_default_verify_paths()
    bundle = None if paths.cafile or paths.capath else next(filter(os.path.isfile, _CERTIFICATE_BUNDLES), None)
    return ssl.create_default_context(cafile=bundle)


_shared_tls = functools.cache(tls_context)


class Client(urllib.request.BaseHandler):
    """A login in a URL counts for all later requests to that server, as with pip, and for no other."""

    def __init__(self, netrc_file: str = "") -> None:
        self._netrc_file = netrc_file
        self._logins: dict[tuple[str, str], str] = {}

    def authorization(self, url: str) -> str:
        """Returns the header's value, from a URL or else from .netrc, as Bazel's downloader reads it."""
        parts = urllib.parse.urlsplit(url)
        if parts.username:
            self._logins[_origin(url)] = urllib.parse.unquote(f"{parts.username}:{parts.password or ''}")
        login = self._logins.get(_origin(url)) or _netrc_login(parts.hostname or "", self._netrc_file)
        return login and f"Basic {base64.b64encode(login.encode()).decode()}"

    def http_request(self, request: urllib.request.Request) -> urllib.request.Request:
        """urllib calls this for each request, redirected ones too."""
        if header := self.authorization(request.full_url):
            request.add_unredirected_header("Authorization", header)
        return request

    https_request = http_request

    @contextlib.contextmanager
    def open(self, url: str, accept: str = "*/*") -> Iterator[Any]:
        try:
            self.authorization(url)
            handlers = [urllib.request.HTTPSHandler(context=_shared_tls())] if url.startswith("https:") else []
            request = urllib.request.Request(without_login(url), headers={"Accept": accept})
            with urllib.request.build_opener(self, *handlers).open(request, timeout=TIMEOUT_SECONDS) as response:
                yield response
        except (OSError, ValueError, http.client.HTTPException) as error:
            # S3 answers 403 for a missing key.
            absent = isinstance(error, urllib.error.HTTPError) and error.code in (403, 404, 410)
            raise (NotServedError if absent else UserError)(
                f"cannot download {shown(url)}: {shown(str(error))}"
            ) from error


def _netrc_login(host: str, file: str) -> str:
    path = file or os.environ.get("NETRC") or os.path.expanduser("~/.netrc")
    try:
        login = netrc.netrc(path).hosts.get(host)
    except FileNotFoundError:
        return ""
    except netrc.NetrcParseError as error:
        # The parser's own message quotes the word, which may be part of a password.
        raise UserError(f"{path} has a mistake near line {error.lineno}. Correct it.") from None
    return f"{login[0]}:{login[2]}" if login else ""
