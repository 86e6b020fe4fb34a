"""Finds where a lock's files are today, since the lock names no host."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from rocm_wheels.base.errors import UserError, without_login
from rocm_wheels.base.web import Client, shown
from rocm_wheels.stacks.locking.amd_indexes import INDEXES
from rocm_wheels.stacks.locking.conda import CHANNEL_VARIABLE, channel
from rocm_wheels.stacks.locking.downloads import base_of
from rocm_wheels.stacks.locking.index import Pages, as_url, below, last_part, local_path, project_of
from rocm_wheels.stacks.locking.pip_indexes import pip_places, project_links

INDEX_VARIABLE = "ROCM_WHEELS_INDEX"
MIRROR_VARIABLE = "ROCM_WHEELS_JAX_MIRROR"

# A place that means no mirror: the file's path begins with its own host.
_ANYWHERE = "https://"


def _places(variable: str, text: str, workspace: Path) -> list[str]:
    """Commas and spaces separate places, except a space in the name of a folder that exists."""
    parts = [part.strip() for part in text.split(",") if part.strip()]
    words = [word for part in parts for word in ([part] if os.path.exists(workspace / part) else part.split())]
    return [as_url(word if re.match(r"~|\w+://", word) else str(workspace / word), variable) for word in words]


def places_of(file: Mapping[str, str], workspace: Path) -> tuple[str, list[str]]:
    """Returns the variable that configures where this kind of file is fetched from, and the places to try."""
    match file["kind"]:
        case "sdk-wheel" | "sdk-sdist" | "sdk-tarball":
            variable, setting = INDEX_VARIABLE, os.environ.get(INDEX_VARIABLE, "").strip()
            # AMD is asked only for what was locked from its index.
            setting = setting or INDEXES.get(file.get("index", ""), "")
        case kind if kind.startswith("conda"):
            variable, setting = CHANNEL_VARIABLE, channel()
        case "python":
            return "PIP_INDEX_URL", [as_url(index, "pip's index") for index in pip_places(file["pip"]).all]
        case "url":
            variable, setting = MIRROR_VARIABLE, os.environ.get(MIRROR_VARIABLE, "")
            if not setting.strip():
                return variable, [_ANYWHERE]
        case kind:
            variable, setting = base_of(kind)
    return variable, _places(variable, setting, workspace)


def urls_at(pages: Pages, place: str, file: Mapping[str, str]) -> list[str]:
    if file["kind"] == "url":
        # The path is part of a URL already, with its escapes and its query.
        return [place + file["path"] if place == _ANYWHERE else f"{place.rstrip('/')}/{file['path']}"]
    if file["kind"] == "python":
        return [link.url for link in project_links(pages, place, project_of(file["path"])) if link.name == file["path"]]
    name = file["file"]
    if last_part(place) == name:
        return [place]
    if file["kind"] in ("sdk-wheel", "sdk-sdist"):
        for page in (below(place, f"{project_of(name)}/"), place):
            if urls := [link.url for link in pages.links(page) if link.name == name]:
                return urls
    return [below(place, file.get("path", name))]


def locate(files: Sequence[Mapping[str, str]], workspace: Path) -> list[dict[str, object]]:
    """Returns for each file the URLs to try with their logins, notes on places that failed, and the variable."""
    client = Client()
    pages = Pages(client)
    found: list[dict[str, object]] = []
    for file in files:
        variable, places = places_of(file, workspace)
        urls, notes = [], [] if places else [f"{variable} is not set"]
        for place in places:
            try:
                client.authorization(place)
                urls += urls_at(pages, place, file)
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
