"""Backs the mirror while a lock is made: downloads each file that is asked for, and records its hash."""

import dataclasses
import functools
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.web import NotServedError
from rocm_wheels.building.jax.unfinished import UnfinishedLock
from rocm_wheels.stacks.locking.downloads import Downloads
from rocm_wheels.stacks.locking.index import Link, Pages, last_part, local_path, project_of
from rocm_wheels.stacks.locking.locate import places_of, urls_at
from rocm_wheels.stacks.locking.pip_indexes import project_links

_PAUSES_SECONDS = (1, 4)

Answer = TypeVar("Answer")


def _with_retries(ask: Callable[[], Answer]) -> Answer:
    """Asks again after a failure of the server or the connection. Bazel cannot, since the mirror answers it 404."""
    for pause in _PAUSES_SECONDS:
        try:
            return ask()
        except NotServedError:
            raise
        except UserError:
            time.sleep(pause)
    return ask()


class RecordingShelf:
    """`downloads` and `packages` map a URL or a file name to a SHA-256. They start with what an old lock holds."""

    way_out = "Run the command again once those can be reached. The finished downloads are kept."

    def __init__(
        self,
        store: Downloads,
        pages: Pages,
        pip: Path,
        workspace: Path,
        downloads: Mapping[str, str],
        packages: Mapping[str, str],
        unfinished: UnfinishedLock,
    ) -> None:
        self.misses: dict[str, str] = {}
        self.downloads = dict(downloads)
        self.packages = dict(packages)
        self.unfinished = unfinished
        self._store = store
        self._pages = pages
        self._pip = pip
        self._workspace = workspace
        self._one_page_at_a_time = threading.Lock()

    def download(self, address: str) -> Path | None:
        file = {"kind": "url", "path": address}
        try:
            _, places = places_of(file, self._workspace)
        except UserError as error:
            self.misses[address] = str(error)
            return None
        urls = [url for place in places for url in urls_at(self._pages, place, file)]
        # The address comes from upstream's build files, so do not let `..` lead out of a local mirror's folder.
        urls = [url for url in urls if not (path := local_path(url)) or ".." not in path.parts]
        return self._get(
            address, [Link(url, last_part(url), self.downloads.get(address, "")) for url in urls], self.downloads
        )

    def links(self, project: str) -> dict[str, Link]:
        with self._one_page_at_a_time:
            _, places = places_of({"kind": "python", "pip": str(self._pip)}, self._workspace)
            found = _with_retries(lambda: [it for place in places for it in project_links(self._pages, place, project)])
        return {link.name: link for link in reversed(found)}

    def package_files(self, project: str) -> Mapping[str, str]:
        try:
            links = self.links(project)
        except UserError as error:
            self.misses[project] = str(error)
            return {}
        self.misses[project] = "pip's indexes have no file that suits it"
        return {name: link.sha256 for name, link in links.items()}

    def package(self, file: str) -> Path | None:
        self.misses.pop(project_of(file), None)
        link = self.links(project_of(file)).get(file)
        return self._get(file, [link] if link else [], self.packages)

    def _get(self, name: str, links: list[Link], record: dict[str, str]) -> Path | None:
        for link in links:
            known = dataclasses.replace(link, sha256=link.sha256 or self.unfinished.sha256(name))
            get = functools.partial(self._store.get, known)
            try:
                file = get() if local_path(link.url) else _with_retries(get)
            except (UserError, OSError) as error:
                self.misses[name] = str(error).rstrip(".")
            else:
                self.misses.pop(name, None)
                record[name] = file.name
                self.unfinished.add(name, file.name)
                return file
        return None
