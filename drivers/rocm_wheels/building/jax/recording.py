"""Backs the mirror while a lock is made: downloads each file that is asked for, and records its hash."""

import threading
from collections.abc import Mapping
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.stacks.locking.downloads import Downloads
from rocm_wheels.stacks.locking.index import Link, Pages, last_part, local_path, project_of
from rocm_wheels.stacks.locking.locate import places_of, urls_at
from rocm_wheels.stacks.locking.pip_indexes import project_links


class RecordingShelf:
    """`downloads` and `packages` map a URL or a file name to a SHA-256. They start with what an old lock holds."""

    def __init__(
        self,
        store: Downloads,
        pages: Pages,
        pip: Path,
        workspace: Path,
        downloads: Mapping[str, str],
        packages: Mapping[str, str],
    ) -> None:
        self.misses: dict[str, str] = {}
        self.downloads = dict(downloads)
        self.packages = dict(packages)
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
            found = [link for place in places for link in project_links(self._pages, place, project)]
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
            try:
                file = self._store.get(link)
            except (UserError, OSError) as error:
                self.misses[name] = str(error).rstrip(".")
            else:
                self.misses.pop(name, None)
                record[name] = file.name
                return file
        return None
