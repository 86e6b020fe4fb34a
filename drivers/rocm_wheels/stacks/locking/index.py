"""Reads package indexes (PEP 503 and 691), find-links pages and folders."""

import json
import re
import urllib.parse
import urllib.request
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.web import Client, NotServedError, check_login, shown

MAX_PAGE_BYTES = 64 << 20
_JSON = "application/vnd.pypi.simple.v1+json"


@dataclass(frozen=True)
class Link:
    url: str
    name: str
    sha256: str = ""
    yanked: bool = False


def as_url(place: str, what: str) -> str:
    """Takes a URL, or a path on this machine. `what` is the option or variable that gave it."""
    place = place.strip()
    if "://" not in place:
        return Path(place).expanduser().absolute().as_uri()
    check_login(place, what)
    if not re.match(r"(https?|file)://", place):
        raise UserError(f"{shown(place)} is not an http, https or file URL. Give one of those, or a path.")
    try:
        urllib.parse.urlsplit(place)
    except ValueError:
        raise UserError(f"{shown(place)} is not a valid URL. Correct it.") from None
    return place.replace(" ", "%20")


def local_path(url: str) -> Path | None:
    return Path(urllib.request.url2pathname(urllib.parse.urlsplit(url).path)) if url.startswith("file:") else None


def below(url: str, path: str) -> str:
    parts = urllib.parse.urlsplit(url)
    folder = parts.path.removesuffix("/index.html").rstrip("/")
    return parts._replace(path=f"{folder}/{urllib.parse.quote(path)}").geturl()


def last_part(url: str) -> str:
    path = urllib.parse.urlsplit(url).path.removesuffix("/index.html").rstrip("/")
    return urllib.parse.unquote(path.rpartition("/")[2])


def project_of(name: str) -> str:
    """Returns the project of a wheel's or sdist's file name, or of a folder's, as PEP 503 spells it."""
    project = re.split(r"-(?=\d)", name)[0] if name.endswith((".whl", ".tar.gz")) else name
    return re.sub(r"[-_.]+", "-", project).lower()


class Pages:
    """Asks for each page once."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._pages: dict[str, list[Link]] = {}
        self.absent: dict[str, str] = {}

    def links(self, url: str) -> list[Link]:
        """Returns what a page or folder lists. For one that is absent, that is nothing, and `absent` says why."""
        if url not in self._pages:
            try:
                self._pages[url] = self._read(url)
            except NotServedError as error:
                self._pages[url], self.absent[url] = [], str(error)
        return self._pages[url]

    def _read(self, url: str) -> list[Link]:
        if path := local_path(url):
            if not path.exists():
                raise NotServedError(f"{path} does not exist")
            if path.is_dir():
                page = path / "index.html"
                listed = self._read(page.as_uri()) if page.is_file() else []
                files = [Link(file.as_uri(), file.name) for file in sorted(path.iterdir())]
                return listed + [file for file in files if file.name not in {link.name for link in listed}]
        with self._client.open(url, f"{_JSON}, text/html;q=0.5") as response:
            content = response.read(MAX_PAGE_BYTES + 1)
            base, kind = response.url, response.headers.get_content_type()
        if len(content) > MAX_PAGE_BYTES:
            raise UserError(f"{shown(url)} is over the limit of {MAX_PAGE_BYTES >> 20} MiB. Is it an index?")
        try:
            links = (_json_links if kind == _JSON else _html_links)(content.decode(), base)
            # A server's page may not lead to this machine's files.
            return [link for link in links if re.match("(https?|file):" if path else "https?:", link.url)]
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise UserError(f"{shown(url)} is not a valid index page ({error!r:.200}). Check the URL.") from error


def _json_links(text: str, base: str) -> list[Link]:
    page = json.loads(text)
    if "projects" in page:
        return [Link(below(base, f"{project['name']}/"), project["name"]) for project in page["projects"]]
    return [
        Link(
            urllib.parse.urljoin(base, file["url"]).partition("#")[0],
            str(file["filename"]),
            file.get("hashes", {}).get("sha256", "").lower(),
            bool(file.get("yanked")),
        )
        for file in page["files"]
    ]


def _html_links(text: str, base: str) -> list[Link]:
    links = []

    class Anchors(HTMLParser):
        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            nonlocal base
            attributes = dict(attrs)
            if tag in ("a", "base") and (href := attributes.get("href")):
                url, _, fragment = urllib.parse.urljoin(base, href.strip().replace(" ", "%20")).partition("#")
                if tag == "base":
                    base = url
                else:
                    sha256 = urllib.parse.parse_qs(fragment).get("sha256", [""])[0].lower()
                    links.append(Link(url, last_part(url), sha256, "data-yanked" in attributes))

    Anchors().feed(text)
    return links
