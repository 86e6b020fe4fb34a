"""Keeps the import check's install between runs, so that a check after an edit installs only what changed.

The result has the same files as a fresh install. A file stays only if the wheels still have it with the same content,
and nothing has touched it since it was installed. All else is removed, and the real installer runs on the rest.
"""

import contextlib
import csv
import hashlib
import json
import os
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from rocm_wheels.base.cache_folder import keep_latest, use
from rocm_wheels.base.file_status import status_text
from rocm_wheels.base.files import locked, write_atomically
from rocm_wheels.base.host import Host
from rocm_wheels.base.sdk import Sdk
from rocm_wheels.release.importing.needs import Installable
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox
from rocm_wheels.sandbox.venv import make_venv
from rocm_wheels.wheel.reader import refusing_damage
from rocm_wheels.wheel.zips import ZipWriter

# An install with torch takes most of a gigabyte.
_MOST_INSTALLS = 4
_PREFIX = hashlib.sha256(b"import check").hexdigest()[:8]
_LEDGER = "installed.json"
_WORK = "work"
# The installer rewrites the first two. It would run the others as it starts, which it cannot in a fresh install.
_INSTALLED_ANEW = (".data", ".dist-info", ".pth", "sitecustomize", "sitecustomize.py")


@contextlib.contextmanager
def kept_work_folder(host: Host, output: Path, rootfs: Path) -> Iterator[Path]:
    """Yields the folder to mount at layout.WORK. It holds what the last check for this output left, if anything."""
    name = hashlib.sha256(os.fsencode(f"{output.absolute()} {rootfs.name}")).hexdigest()[:32]
    use(folder := host.cache / "environments" / f"{_PREFIX}-{name}")
    keep_latest(folder, prefix=_PREFIX, others=_MOST_INSTALLS - 1)
    with locked(folder.with_suffix(".lock")):
        (work := folder / _WORK).mkdir(parents=True, exist_ok=True)
        yield work


def update_install(sandbox: Sandbox, sdk: Sdk, wheels: Sequence[Installable], site: str, scratch: Path) -> None:
    """`sandbox` has a kept work folder, and `site` is its site-packages as the sandbox sees it."""
    work, installed = sandbox.on_host(layout.WORK), sandbox.on_host(site)
    ledger = work.with_name(_LEDGER)
    wanted = _plain_members(wheels)
    before = json.loads(ledger.read_bytes()) if ledger.exists() else {}
    kept = {name for name, content in wanted.items() if before.get(name) == _entry(installed, name, content)}
    _clear(work, site, kept)

    make_venv(sandbox, sdk, [_without(kept, wheel, scratch) for wheel in wheels])
    for wheel in wheels:
        # The installer lists only what it has written.
        rows = [(name, member.hash, member.size) for name, member in wheel.members.items() if name in kept]
        with (installed / wheel.dist_info / "RECORD").open("a", encoding="utf-8", newline="") as record:
            csv.writer(record, lineterminator="\n").writerows(rows)
    entries = {name: before[name] if name in kept else _entry(installed, name, it) for name, it in wanted.items()}
    write_atomically(ledger, json.dumps({name: entry for name, entry in entries.items() if entry}))


def _plain_members(wheels: Sequence[Installable]) -> dict[str, str]:
    """Identifies the content of each member that is installed as it is, under its own name, by one wheel alone."""
    owners = Counter(name for wheel in wheels for name in wheel.members)
    return {
        name: " ".join(map(str, member))
        for wheel in wheels
        for name, member in wheel.members.items()
        if owners[name] == 1 and not name.partition("/")[0].endswith(_INSTALLED_ANEW)
    }


def _entry(installed: Path, name: str, content: str) -> str:
    try:
        return f"{content} {status_text(os.lstat(f'{installed}/{name}'))}"
    except OSError:
        return ""


def _clear(work: Path, site: str, kept: Collection[str]) -> None:
    """Leaves only the kept files, their bytecode, and that of the Python and its build tools."""
    bytecode, in_site = f"{layout.BYTECODE}/", f"{site}/"

    def stays(path: str) -> bool:
        if not path.startswith(bytecode):
            return path.startswith(in_site) and path.removeprefix(in_site) in kept
        source = path.removeprefix(layout.BYTECODE).rsplit(".", 2)[0]
        return stays(f"{source}.py") or not source.startswith((f"{layout.WORK}/", f"{layout.INPUTS}/"))

    def prune(folder: str, inside: str) -> bool:
        """Tells whether anything is left. Python would import an empty folder as a namespace package."""
        is_used = False
        with os.scandir(folder) as entries:
            for entry in entries:
                is_folder, path = entry.is_dir(follow_symlinks=False), f"{inside}/{entry.name}"
                if is_folder and not os.access(entry.path, os.R_OK | os.W_OK | os.X_OK):
                    os.chmod(entry.path, 0o755)
                if prune(entry.path, path) if is_folder else stays(path):
                    is_used = True
                else:
                    (os.rmdir if is_folder else os.unlink)(entry.path)
        return is_used

    prune(str(work), layout.WORK)
    layout.on_host(work, layout.BASE_ENVIRONMENT["HOME"]).mkdir()


def _without(kept: Collection[str], wheel: Installable, scratch: Path) -> Path:
    """Returns a wheel of the members that are not installed yet."""
    rest = [name for name in wheel.members if name not in kept]
    if len(rest) == len(wheel.members):
        return wheel.path
    with (
        refusing_damage(wheel.name),
        zipfile.ZipFile(wheel.path) as whole,
        zipfile.ZipFile(smaller := scratch / wheel.name, "w") as archive,
        ZipWriter(archive, jobs=1, compress=True) as writer,
    ):
        for name in rest:
            writer.copy(name, whole, whole.getinfo(name), executable=wheel.members[name].is_executable)
    return smaller
