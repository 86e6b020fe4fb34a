"""Keeps the launcher's entries in ccache or sccache, which bring size limits, compression and remote storage.

Neither accepts a key from outside, and neither sees all of a compile's inputs. So they are given a fake compiler (the
"stand-in") whose identity is the entry's name and whose output is the entry. During a look-up the stand-in fails, so a
miss stores nothing.
"""

import contextlib
import os
from collections.abc import Iterator

from rocm_wheels.compiling.launcher.process import SCRATCH, first_to_reach, spawn
from rocm_wheels.compiling.launcher.settings import SCCACHE, Settings
from rocm_wheels.compiling.launcher.shared import ccache_sharing, sccache_sharing

_CCACHE = "/usr/bin/ccache"
# Only these variables are passed on, so that a project's own settings for ccache have no effect.
_CCACHE_VARIABLES = ("CCACHE_REMOTE_STORAGE", "CCACHE_RESHARE")

# The files of settings["stand_in"]. sccache learns the kind of a compiler from what it prints for -E.
STAND_IN_SCRIPT = """\
for word; do
  case $word in -E) echo compiler_id=gcc; echo 'compiler_version="1"'; exit ;; esac
  case $before in -o) output=$word ;; esac
  before=$word
done
[ -n "$ENTRY" ] && exec /usr/bin/cp "$ENTRY" "$output"
exit 1"""
STAND_IN_SOURCES = ("entry.i", "entry.c")


class _ProgramStore:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def get(self, name: str) -> bytes | None:
        with _scratch_file() as output:
            if not self._run(name, output, ""):
                return None
            with open(output, "rb") as file:
                return file.read()

    def put(self, name: str, content: bytes) -> None:
        """Ignores failures: with a full or read-only store, the entry is simply not cached."""
        with _scratch_file() as entry, _scratch_file() as output, contextlib.suppress(OSError):
            with open(entry, "wb") as file:
                file.write(content)
            self._run(name, output, entry)

    def _run(self, name: str, output: str, entry: str) -> bool:
        raise NotImplementedError


class Ccache(_ProgramStore):
    def __init__(self, settings: Settings, namespace: str = "", *, is_shared: bool = True) -> None:
        super().__init__(settings)
        self._namespace, self._is_shared = namespace, is_shared

    def _run(self, name: str, output: str, entry: str) -> bool:
        folder = self._settings["stand_in"]
        environment = {
            **self._settings["ccache_environment"],
            **(remote_settings() if self._is_shared else {}),
            "CCACHE_COMPILERCHECK": f"string:{name}",
            "CCACHE_NAMESPACE": self._namespace,
            "CCACHE_NODIRECT": "1",
            **({"ENTRY": entry, "CCACHE_RECACHE": "1"} if entry else {}),
        }
        return _succeeds([_CCACHE, f"{folder}/gcc", "-c", f"{folder}/entry.i", "-o", output], environment)


class Sccache(_ProgramStore):
    def _run(self, name: str, output: str, entry: str) -> bool:
        folder = self._settings["stand_in"]
        environment = self._settings["sccache_environment"] | sccache_sharing()
        # Any client would start a server, but several at once would take the socket from each other.
        with first_to_reach(f"{environment['SCCACHE_SERVER_UDS']}.lock"):
            if not os.path.exists(environment["SCCACHE_SERVER_UDS"]):
                _succeeds([SCCACHE, "--start-server"], environment)
        environment |= {"SCCACHE_C_CUSTOM_CACHE_BUSTER": name, "ENTRY": entry}
        command = [SCCACHE, f"{folder}/gcc", "-c", f"{folder}/entry.c", "-o", output]
        # sccache's key includes the current folder, so always run it from the same one.
        return _succeeds(["/usr/bin/env", "-C", "/", *command], environment)


def remote_settings() -> dict[str, str]:
    """Returns the variables that tell ccache of other machines' storage."""
    return {name: os.environ[name] for name in _CCACHE_VARIABLES if name in os.environ} | ccache_sharing()


def store_of(settings: Settings, kind: str) -> Ccache | Sccache:
    """Returns where the results of "hip" or "host" compiles are kept. Their cache must not be off."""
    return Ccache(settings) if settings["caches"][kind] == "ccache" else Sccache(settings)


def _succeeds(argv: list[str], environment: dict[str, str]) -> bool:
    with open(os.devnull, "r+b") as nowhere:
        return not spawn(argv, environment, dict.fromkeys((0, 1, 2), nowhere.fileno()))[0]


@contextlib.contextmanager
def _scratch_file() -> Iterator[str]:
    os.makedirs(SCRATCH, exist_ok=True)
    path = f"{SCRATCH}/{os.urandom(8).hex()}.o"
    try:
        yield path
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
