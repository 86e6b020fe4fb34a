"""Locks requirements with uv, from the indexes of the user's pip settings."""

import functools
import importlib
import os
import re
import sys
import tempfile
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.base.host import Host
from rocm_wheels.base.processes import run
from rocm_wheels.base.requirements import applies, project_of
from rocm_wheels.base.web import Client, shown
from rocm_wheels.cli.declaring.answers import recall, remember
from rocm_wheels.cli.declaring.indexes import CHECK_THE_NETWORK, installs_on, matching, places, releases, way_out_of
from rocm_wheels.stacks.locking.downloads import Downloads

_PIN = re.compile(r"^([\w.-]+)==(\S+)", re.M)
_UNHASHED = re.compile(r"^([\w.-]+==\S+)( ; .*)?(?<!\\)$", re.M)


class UnsatisfiableError(UserError):
    """The indexes have no wheels that meet the requirements."""


@dataclass(frozen=True)
class Place:
    """A further source of packages, which comes before pip's own."""

    url: str
    is_index: bool

    @property
    def option(self) -> str:
        """The line that names it in a requirements file."""
        return f"{'--extra-index-url' if self.is_index else '--find-links'} {self.url}\n"


@dataclass(frozen=True)
class _Locked:
    text: str


@dataclass(frozen=True)
class Locker:
    host: Host
    python: str
    # Whether the locks also serve every later Python.
    is_universal: bool = False
    # Answers are kept under this, so a new value asks the indexes again.
    occasion: float = 0
    # Projects that come from elsewhere. They are not locked, and nor is what only they require.
    excluded: Collection[str] = ()
    # The texts of requirements files whose versions must be kept, and should be kept.
    constraints: str = ""
    preferences: str = ""
    place: Place | None = None

    def preferring(self, lock: str) -> "Locker":
        return replace(self, preferences=lock + self.preferences)

    def lock(self, requirements: Iterable[str], subject: str) -> str:
        """Returns a requirements file with hashes, or "" if it would name nothing. An earlier answer is kept."""
        wanted = sorted({it for it in requirements if project_of(it) not in self.excluded})
        if not wanted:
            return ""
        question = (wanted, replace(self, host=Host(Path())), places())
        if not (answer := recall(_Locked, question, self.host)):
            _announce(subject)
            answer = remember(
                _Locked(_UNHASHED.sub(self._with_hash, self._compile(wanted, subject))), question, self.host
            )
        text = answer.text
        return (self.place.option if self.place else "") + text if pins_of(text) else ""

    def _compile(self, requirements: Sequence[str], subject: str) -> str:
        if direct := [it for it in requirements if Requirement(it).url and applies(Requirement(it), self.python)]:
            raise UnsatisfiableError(f"cannot lock {subject}: {shown(direct[0])} is a URL, and only wheels are locked.")
        options = ["--generate-hashes", "--no-header", "--only-binary=:all:", "--no-config", "--color=never", "--quiet"]
        options += [f"--python={sys.executable}", f"--python-version={self.python.removesuffix('t')}", "--system-certs"]
        options += ["--universal"] if self.is_universal else ["--python-platform=x86_64-manylinux_2_28"]
        # pip takes the best version of all its indexes. Torch's must come first: PyPI has strangers under its names.
        options += [f"--index-strategy={'unsafe-first-match' if self.place else 'unsafe-best-match'}"]
        options += [] if places().indexes or (self.place and self.place.is_index) else ["--no-index"]
        with tempfile.TemporaryDirectory() as folder:
            files = {
                "project": "\n".join(it for it in requirements if not Requirement(it).url),
                "excludes": "\n".join(self.excluded),
                "constraints": "\n".join(f"{name}=={it}" for name, it in pins_of(self.constraints).items()),
                # uv keeps the versions that its output file already has.
                "output-file": "".join(f"{name}=={it}\n" for name, it in pins_of(self.preferences).items()),
            }
            for name, text in files.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            command = [importlib.import_module("uv").find_uv_bin(), "pip", "compile", "project", *options]
            command += [f"--{name}={name}" for name in files if name != "project"]
            result = run(command, environment=self._environment(), cwd=Path(folder))
            if not result.status:
                return Path(folder, "output-file").read_text(encoding="utf-8").replace("-r project", "the project")
        raise _failure(subject, self.python, result.errors)

    def _with_hash(self, pin: re.Match[str]) -> str:
        """uv gives no hash for a wheel on a server's page of links."""
        requirement, client = Requirement(pin[1]), Client()
        urls = [*([self.place.url] if self.place else []), *places().all]
        found = matching(requirement, releases(client, requirement.name, urls, CHECK_THE_NETWORK))
        if not (links := [it.link for it in found if installs_on(it.link.name, self.python)]):
            raise UnsatisfiableError(
                f"{requirement} has no wheel for Python {self.python} on Linux. Try another --python."
            )
        return f"{pin[0]} \\\n    --hash=sha256:{links[0].sha256 or Downloads(client, self.host).get(links[0]).name}"

    def _environment(self) -> dict[str, str]:
        """Passes the addresses here, since other users can read a command line, and an address may hold a login."""
        indexes, links = list(places().indexes), list(places().find_links)
        default = indexes[:1]
        first = [self.place.url] if self.place else []
        is_index = self.place and self.place.is_index
        ours = {
            "UV_CACHE_DIR": str(self.host.cache / "uv"),
            "UV_DEFAULT_INDEX": "".join(default),
            "UV_INDEX": " ".join([*(first if is_index else []), *indexes[1:]]),
            "UV_FIND_LINKS": ",".join([*([] if is_index else first), *links]),
        }
        inherited = {name: value for name, value in os.environ.items() if not re.match("UV_(?!HTTP_)", name)}
        return inherited | {name: value for name, value in ours.items() if value}


@functools.cache
def _announce(subject: str) -> None:
    """Prints once, since a lock is made again whenever the back end names more."""
    print(f"Locking {subject}", file=sys.stderr)


def _failure(subject: str, python: str, errors: str) -> UserError:
    reason = printable(" ".join(re.sub(r"[×╰├│─▶]|\b(error|cause):", " ", shown(errors)).split()))  # noqa: RUF001
    if "No solution found" not in reason:
        return UserError(f"cannot lock {subject}: {reason}\n{way_out_of(reason, CHECK_THE_NETWORK)}")
    reason = reason.partition("Because")[2].partition(" hint:")[0] or reason
    return UnsatisfiableError(f"cannot lock {subject} for Python {python}, because{reason}")


def pins_of(lock: str) -> dict[str, str]:
    """Returns each project's version. Of several, the first counts."""
    return dict(reversed(_PIN.findall(lock)))
