"""Checks a wheel's members against the hashes and sizes in its RECORD."""

import hashlib
import zipfile
from collections.abc import Iterable, Iterator

from rocm_wheels.wheel.audit.findings import Code, Finding, listed
from rocm_wheels.wheel.audit.zips import Archive, observed
from rocm_wheels.wheel.reader import DistInfo, record_digest, record_rows

# The wheel format asks for SHA-256 or better.
_ALGORITHMS = {"sha256", "sha384", "sha512", "sha3_256", "sha3_384", "sha3_512", "blake2b", "blake2s"}
_BAD_SIZE = "has a size that is no number, which uv refuses, for"


class RecordCheck:
    def __init__(self, archive: Archive, info: DistInfo) -> None:
        self._member = info.files.get("RECORD")
        self._exempt = info.unhashed
        # Each member's hash and size as RECORD writes them. The keys reuse the members' own strings, to save memory.
        self._claims: dict[str, str | None] = dict.fromkeys(info.members)
        self._problems: dict[str, list[str]] = {}
        if self._member:
            with archive.blaming(self._member):
                self._read(archive.read(self._member))

    def _read(self, content: bytes) -> None:
        for name, *fields in record_rows(content):
            if len(fields) > 1 and fields[1] and not fields[1].isdecimal():
                self._note(_BAD_SIZE, name)
            if name in self._claims:
                self._claims[name] = ",".join(fields)
            elif not name.endswith("/"):
                self._note("lists files that the wheel lacks", name)

    def checked(self, member: zipfile.ZipInfo, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Yields a member's content unchanged, and checks its hash and size after the last chunk."""
        name = member.filename
        claim = self._claims[name]
        stated_hash, _, size = (claim or "").partition(",")
        algorithm, _, stated = stated_hash.partition("=")
        if algorithm not in _ALGORITHMS or name in self._exempt:
            if name not in self._exempt:
                self._note("does not list" if claim is None else "has no SHA-256 or stronger hash for", name)
            yield from chunks
            return
        digest = hashlib.new(algorithm)
        yield from observed(chunks, digest.update)
        if record_digest(digest.digest()) != stated.rstrip("="):
            self._note("has another hash for", name)
        elif size.partition(",")[0].isdecimal() and size != str(member.file_size):
            self._note("has another size for", name)

    def findings(self) -> list[Finding]:
        if not self._member:
            return [Finding(Code.RECORD, "It has no .dist-info/RECORD, so pip refuses it.")]
        way_out = "Whatever changed the wheel after its build must write RECORD again, as `wheel pack` does."
        return [
            Finding(
                Code.RECORD,
                f"RECORD {problem}: {listed(sorted(names))}. {way_out}",
                min(names),
                is_fatal=problem == _BAD_SIZE,
            )
            for problem, names in sorted(self._problems.items())
        ]

    def _note(self, problem: str, name: str) -> None:
        self._problems.setdefault(problem, []).append(name)
