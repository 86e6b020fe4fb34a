"""Finds where a lock's files are today, since the lock names no host."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from rocm_wheels.errors import UserError
from rocm_wheels.locking.downloads import base_of
from rocm_wheels.locking.index import Pages, as_url, below, last_part, local_path, project_of
from rocm_wheels.web import Client, shown, without_login

INDEX_VARIABLE = "ROCM_WHEELS_INDEX"


def _places(variable: str, text: str, workspace: Path) -> list[str]:
    """Commas and spaces separate places, except a space in the name of a folder that exists."""
    parts = [part.strip() for part in text.split(",") if part.strip()]
    words = [word for part in parts for word in ([part] if os.path.exists(workspace / part) else part.split())]
    return [as_url(word if re.match(r"~|\w+://", word) else str(workspace / word), variable) for word in words]


def _urls(pages: Pages, place: str, file: Mapping[str, str]) -> list[str]:
    name = file["file"]
    if last_part(place) == name:
        return [place]
    if file["kind"] in ("sdk-wheel", "sdk-sdist"):
        for page in (below(place, f"{project_of(name)}/"), place):
            if urls := [link.url for link in pages.links(page) if link.name == name]:
                return urls
    return [below(place, file.get("path", name))]


def locate(files: Sequence[Mapping[str, str]], workspace: Path) -> list[dict[str, object]]:
    """Returns for each file the URLs to try with their logins, why others are not among them, and the way out."""
    client = Client()
    pages = Pages(client)
    found: list[dict[str, object]] = []
    for file in files:
        if file["kind"].startswith("sdk-"):
            variable, setting = INDEX_VARIABLE, os.environ.get(INDEX_VARIABLE, "")
        else:
            variable, setting = base_of(file["kind"])
        places = _places(variable, setting, workspace)
        urls, notes = [], [] if places else [f"{variable} is not set"]
        for place in places:
            try:
                client.authorization(place)
                urls += _urls(pages, place, file)
            except UserError as error:
                notes.append(str(error))
        found.append(
            {
                "sources": [_source(client, url) for url in urls],
                "notes": notes,
                "variable": variable,
            }
        )
    return found


def _source(client: Client, url: str) -> dict[str, str]:
    path = local_path(url)
    return {"url": without_login(url), "shown": str(path or shown(url)), "authorization": client.authorization(url)}
