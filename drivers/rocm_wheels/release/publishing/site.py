"""Changes a site in steps that any publisher can finish. There is no lock that a crashed publisher could keep."""

import datetime
import io
from collections.abc import Callable, Collection, Sequence

from rocm_wheels.base.errors import UserError
from rocm_wheels.release.publishing.catalog import CATALOG, Catalog, read_catalog, write_catalog
from rocm_wheels.release.publishing.intake import Incoming
from rocm_wheels.release.publishing.pages import SIGNATURE, page_keys, pages_of
from rocm_wheels.release.publishing.store import CheckedReader, Store, Stored

Change = Callable[[Catalog], Catalog]

# A write is refused when another publisher wrote first. If that repeats with no change, the server is at fault.
_MAX_REFUSALS_IN_VAIN = 20


def timestamp(minutes_ago: int = 0) -> str:
    moment = datetime.datetime.now(datetime.UTC) - datetime.timedelta(minutes=minutes_ago)
    return f"{moment:%Y-%m-%dT%H:%M:%S.%fZ}"


class Site:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._refusals: dict[tuple[str, Stored | None], int] = {}
        self.refresh()

    def refresh(self) -> None:
        self._stored, self.catalog = self._read()

    @property
    def exists(self) -> bool:
        return self._stored is not None

    def check_pages(self, folders: Collection[str]) -> None:
        """Refuses now what writing these projects' pages would refuse."""
        for key in page_keys(folders):
            for copy in self._copies(key):
                self._revision_of(copy, self.store.read(copy))

    def lacks(self, wheel: Incoming) -> bool:
        entry = wheel.entry
        found = {
            entry.key: self.store.holds(entry.key, entry.size, entry.sha256),
            entry.metadata_key: self.store.holds(entry.metadata_key, len(wheel.metadata), entry.metadata_sha256),
        }
        for key, is_same in found.items():
            if is_same is False:
                raise UserError(f"{self.store.name}/{key} has been damaged. Delete it, and publish again.")
        return not all(found.values())

    def upload(self, wheel: Incoming) -> None:
        entry = wheel.entry
        self.store.upload(entry.metadata_key, io.BytesIO(wheel.metadata), entry.metadata_sha256)
        with wheel.path.open("rb") as file:
            self.store.upload(entry.key, CheckedReader(file, entry.size, entry.sha256), entry.sha256)

    def apply(self, changes: Sequence[Change]) -> None:
        """Finishes any pending steps, then makes each change. If another publisher wins a race, it plans again."""
        waiting = list(changes)
        while True:
            catalog = self.catalog
            self.write_pages(catalog.stale)
            self._empty_trash()
            plan = catalog
            while waiting and not plan.steps and not (plan := waiting[0](catalog)).steps:
                del waiting[0]
            if not (plan.steps or catalog.stale or catalog.trash):
                return
            if self._commit(plan.advanced(timestamp())) and plan.steps and not catalog.steps:
                del waiting[0]

    def write_pages(self, folders: Collection[str]) -> None:
        for key, text in pages_of(self.catalog, folders):
            for copy in self._copies(key):
                # Replace bad characters: the catalog has these wheels already, so an error would stop every later run.
                self._write_page(copy, text.encode(errors="replace"))

    def _copies(self, key: str) -> list[str]:
        is_copied = self.store.has_folder_keys and key.endswith("/index.html")
        return [key, key.removesuffix("index.html")] if is_copied else [key]

    def _write_page(self, key: str, content: bytes) -> None:
        while self._revision_of(key, old := self.store.read(key)) <= self.catalog.revision:
            is_same = old and SIGNATURE.sub(b"", old.content, 1) == SIGNATURE.sub(b"", content, 1)
            if is_same or self._replace(key, content, old):
                return

    def _revision_of(self, key: str, page: Stored | None) -> int:
        # S3's console makes an empty object for each folder.
        if not page or not page.content:
            return 0
        if not (signature := SIGNATURE.search(page.content)):
            raise UserError(
                f"{self.store.name}/{key} is another program's page, and would be replaced. "
                "Publish to a new prefix, or move that file away."
            )
        revision = int(signature[1])
        if revision > self.catalog.revision and revision > self._read()[1].revision:
            raise UserError(
                f"{self.store.name}/{CATALOG} is missing, or older than {key}, so wheels would be dropped. "
                "Restore its newest copy, or publish to a new prefix."
            )
        return revision

    def _empty_trash(self) -> None:
        ids = set(self.catalog.trash)
        for key in sorted({key for it in self.catalog.entries if it.id in ids for key in (it.key, it.metadata_key)}):
            self.store.delete(key)

    def _commit(self, catalog: Catalog) -> bool:
        content = write_catalog(catalog)
        is_written = self._replace(CATALOG, content, self._stored)
        stored = self.store.read(CATALOG)
        self._stored = stored
        self.catalog = catalog if stored and stored.content == content else self._parse(stored)
        return is_written

    def _replace(self, key: str, content: bytes, old: Stored | None) -> bool:
        if self.store.replace(key, content, old):
            return True
        self._refusals = {(key, old): self._refusals.get((key, old), 0) + 1}
        if self._refusals[key, old] > _MAX_REFUSALS_IN_VAIN:
            raise UserError(
                f"the server keeps refusing to replace {self.store.name}/{key}, though nobody changes it. "
                "Publish to the S3 endpoint itself, with no cache in between."
            )
        return False

    def _read(self) -> tuple[Stored | None, Catalog]:
        stored = self.store.read(CATALOG)
        return stored, self._parse(stored)

    def _parse(self, stored: Stored | None) -> Catalog:
        return read_catalog(stored.content, f"{self.store.name}/{CATALOG}") if stored else Catalog()
