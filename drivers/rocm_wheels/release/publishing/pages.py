"""The pages that installers read: PEP 503's HTML and PEP 691's JSON, with PEP 658's metadata and PEP 700's fields."""

import html
import json
import re
import urllib.parse
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from rocm_wheels.release.publishing.catalog import Catalog, Entry, State
from rocm_wheels.release.publishing.labels import superseded
from rocm_wheels.release.publishing.landing import landing_page

_API_VERSION = "1.1"
_IN_TRANSIT = "Its siblings are being published or pruned."
_SUPERSEDED = "This version has a build for a newer ROCm. An exact pin still installs this one."
# Each page names the catalog's revision that it shows, so that a slow publisher never puts back an older one.
_SIGNATURE = "rocm-wheels revision {}"
SIGNATURE = re.compile(_SIGNATURE.format(r"(\d{1,18})").encode())


def pages_of(catalog: Catalog, folders: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yields the keys and texts of these projects' pages, and then of those that link to them."""
    if not folders:
        return
    signature = _SIGNATURE.format(catalog.revision)
    shown: dict[str, list[Entry]] = {}
    for entry in catalog.having(State.LISTED, State.YANKED):
        shown.setdefault(entry.folder, []).append(entry)
    indexes = sorted({folder.partition("/")[0] for folder in folders})
    yanked = dict.fromkeys(superseded([it for it in catalog.having(State.LISTED) if it.index in indexes]), _SUPERSEDED)
    yanked |= {entry.id: _IN_TRANSIT for entry in catalog.having(State.YANKED)}
    for folder in sorted(folders):
        project, entries = folder.partition("/")[2], sorted(shown.get(folder, []), key=lambda it: (it.version, it.name))
        links = (_link(entry, "../..", yanked) for entry in entries)
        yield f"{folder}/index.html", _html(f"Links for {project}", links, signature)
        versions = list(dict.fromkeys(str(entry.version) for entry in entries))
        fields = {"name": project, "versions": versions, "files": [_file(entry, yanked) for entry in entries]}
        yield f"{folder}/index.json", _json(fields, signature)
    for index in indexes:
        projects = sorted(folder.partition("/")[2] for folder in shown if folder.startswith(f"{index}/"))
        links = (f'<a href="{project}/">{project}</a>' for project in projects)
        yield f"{index}/index.html", _html(f"Projects in {index}", links, signature)
        yield f"{index}/index.json", _json({"projects": [{"name": project} for project in projects]}, signature)
        links = (_link(entry, "..", yanked) for project in projects for entry in shown[f"{index}/{project}"])
        yield f"{index}/links.html", _html(f"Every wheel in {index}", links, signature)
    yield "index.html", landing_page(catalog.having(State.LISTED), signature)


def _url(entry: Entry, top: str) -> str:
    """S3 reads a bare + as a space."""
    return f"{top}/{urllib.parse.quote(entry.key)}"


def _link(entry: Entry, top: str, yanked: Mapping[str, str]) -> str:
    """`yanked` has the reasons, by the entries' ids."""
    attributes = {
        "href": f"{_url(entry, top)}#sha256={entry.sha256}",
        "data-requires-python": entry.requires_python,
        "data-core-metadata": f"sha256={entry.metadata_sha256}",
        # The attribute's name before PEP 714, for old clients. It broke old pips only in the JSON form.
        "data-dist-info-metadata": f"sha256={entry.metadata_sha256}",
        "data-yanked": yanked.get(entry.id, ""),
    }
    text = " ".join(f'{name}="{html.escape(value)}"' for name, value in attributes.items() if value)
    return f"<a {text}>{entry.name}</a>"


def _file(entry: Entry, yanked: Mapping[str, str]) -> dict[str, Any]:
    return {
        "filename": entry.name,
        "url": _url(entry, "../.."),
        "hashes": {"sha256": entry.sha256},
        "core-metadata": {"sha256": entry.metadata_sha256},
        "size": entry.size,
        "upload-time": entry.published,
        "yanked": yanked.get(entry.id, False),
    } | ({"requires-python": entry.requires_python} if entry.requires_python else {})


def _html(title: str, links: Iterable[str], signature: str) -> str:
    head: Sequence[str] = (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        f'<meta name="generator" content="{signature}">',
        f'<meta name="pypi:repository-version" content="{_API_VERSION}">',
        f"<title>{title}</title>\n</head>\n<body>\n<h1>{title}</h1>",
    )
    return "\n".join([*head, *(f"{link}<br>" for link in links), "</body>\n</html>\n"])


def _json(fields: dict[str, Any], signature: str) -> str:
    return json.dumps({"meta": {"api-version": _API_VERSION, "_generator": signature}, **fields}) + "\n"


def page_keys(folders: Collection[str]) -> list[str]:
    """Returns the keys that `pages_of` would yield."""
    return [key for key, _ in pages_of(Catalog(), folders)]
