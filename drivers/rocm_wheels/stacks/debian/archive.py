"""Reads Debian's package indexes, trusting only what the archive's key has signed."""

import hashlib
import lzma
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, timedelta
from email.utils import parsedate_to_datetime
from pathlib import Path

from debian.deb822 import Deb822, Release

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.processes import run
from rocm_wheels.stacks.debian.mirrors import SNAPSHOT_TIME_FORMAT, download


class Index:
    """The stanzas of a Packages or Sources file, parsed on demand: there are some 70,000."""

    def __init__(self, text: str) -> None:
        self._by_name: dict[str, list[str]] = {}
        self._providers: dict[str, list[str]] = {}
        for stanza in text.split("\n\n"):
            if name := re.search(r"^Package: (\S+)", stanza, re.M):
                self._by_name.setdefault(name[1], []).append(stanza)
                if provides := re.search(r"^Provides: (.*)", stanza, re.M):
                    for virtual in provides[1].split(","):
                        self._providers.setdefault(virtual.split()[0], []).append(name[1])

    def names(self) -> list[str]:
        return list(self._by_name)

    def versions_of(self, name: str) -> Iterator[Deb822]:
        return (Deb822(stanza) for stanza in self._by_name.get(name, []))

    def providers_of(self, virtual: str) -> list[str]:
        return sorted(self._providers.get(virtual, []))


@dataclass(frozen=True)
class Suite:
    """One suite on one mirror, whose release file has been verified."""

    name: str
    mirror: str
    release: Release

    def snapshots(self) -> list[str]:
        """Returns moments at which the snapshot archive holds this release's files.

        The archive imports a release some hours after its date, so the newest files are there
        only later, while a file that is replaced at once may be there only at the date itself.
        """
        date = parsedate_to_datetime(self.release["Date"]).astimezone(UTC)
        return [(date + timedelta(hours=hours)).strftime(SNAPSHOT_TIME_FORMAT) for hours in (24, 0)]

    def index(self, path: str) -> Index:
        signed = {entry["name"]: entry["sha256"] for entry in self.release["SHA256"]}
        if path not in signed:
            raise UserError(f"the suite {self.name} has no {path}. Check the stack's architecture.")
        url = f"{self.mirror}/dists/{self.name}/{path}"
        content = download(url)
        if (found := hashlib.sha256(content).hexdigest()) != signed[path]:
            raise UserError(
                f"{url} has the SHA-256 {found}, but Debian signed {signed[path]}. "
                "The mirror may be in mid-update: try again, or name another with --mirror."
            )
        return Index(lzma.decompress(content).decode())


def open_suite(name: str, mirrors: Sequence[str], keyring: Path) -> Suite:
    """Returns the suite from the first mirror that has it."""
    failures = []
    for mirror in mirrors:
        url = f"{mirror}/dists/{name}/InRelease"
        try:
            signed = download(url)
        except UserError as error:
            failures.append(str(error))
            continue
        release = Release(_verified(signed, url, keyring))
        if name not in (release.get("Codename"), release.get("Suite")):
            raise UserError(f"{url} describes {release.get('Codename')}, not {name}. Use another mirror.")
        return Suite(name, mirror, release)
    raise UserError("\n  ".join([f"no mirror has the suite {name}. Name one with --mirror.", *failures]))


def _verified(signed: bytes, url: str, keyring: Path) -> str:
    """Returns only the text that a good signature covers."""
    if not shutil.which("gpgv"):
        raise UserError("gpgv is needed to check Debian's signatures. Install the package gpgv.")
    if not keyring.is_file():
        raise UserError(f"the keyring {keyring} does not exist. Install debian-archive-keyring, or pass --keyring.")
    with tempfile.TemporaryDirectory() as scratch:
        text = Path(scratch, "Release")
        options = ["--homedir", scratch, "--status-fd=1", f"--keyring={keyring.resolve()}"]
        status = run(["gpgv", *options, f"--output={text}"], stdin=signed).output
        # Debian signs with several keys and an older keyring lacks some, which fails gpgv's exit
        # status. Like apt, ask for one good signature and no bad one.
        verdicts = re.findall(r"^\[GNUPG:\] (\w+)", status, re.M)
        if "GOODSIG" not in verdicts or "BADSIG" in verdicts or verdicts.count("PLAINTEXT") != 1:
            raise UserError(
                f"{url} has no good signature by a key in {keyring}. "
                "Update debian-archive-keyring, or use another mirror."
            )
        return text.read_text(encoding="utf-8")
