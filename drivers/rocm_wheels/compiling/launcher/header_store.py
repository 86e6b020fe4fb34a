"""The folder of a build's precompiled leads. Each is made once, and the folder's size is limited."""

import contextlib
import fcntl
import os
import re
import signal
from collections.abc import Callable, Iterator

from rocm_wheels.compiling.launcher.digests import digest
from rocm_wheels.compiling.launcher.leads import Lead
from rocm_wheels.compiling.launcher.observer import Observation
from rocm_wheels.compiling.launcher.process import first_to_reach, remove_scratch_folder
from rocm_wheels.compiling.launcher.settings import Settings

# The headers that were used longest ago are removed above this size, and made again if they are needed again.
_MOST_BYTES = 1 << 30
HEADER, MESSAGES = "lead.hpp", "messages"
_KILLED = (128 + signal.SIGKILL, 128 + signal.SIGTERM)
# The ways in which a compiler fails for lack of memory or disk. A line that quotes the source does not count.
_MISHAP = re.compile(
    rb"(?m)^(?! *\d+ \|).*(Killed|Terminated|No space left|Disk quota|out of memory|Cannot allocate|memory exhausted)"
)


def read_if_there(path: str) -> bytes:
    """A line marker may name a file that does not exist."""
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        return file.readall()
    return b""


def saved_text(settings: Settings, text: str) -> str:
    """Returns the path of a file with this text. It is written only once, since its time must not change."""
    os.makedirs(settings["header_folder"], exist_ok=True)
    content = os.fsencode(text)
    path = f"{settings['header_folder']}/{digest(content)}.hpp"
    with first_to_reach(f"{settings['header_folder']}/lock"):
        if read_if_there(path) != content or not os.path.exists(path):
            with open(path, "wb") as file:
                file.write(content)
    return path


def is_mishap(seen: Observation) -> bool:
    """After such a failure, going on without the header would let the machine decide the object's bytes."""
    return seen.outcome.status in _KILLED or bool(seen.outcome.status and _MISHAP.search(seen.stderr))


@contextlib.contextmanager
def in_use(folder: str) -> Iterator[None]:
    with open(f"{folder}.use", "ab") as use:
        fcntl.flock(use, fcntl.LOCK_SH)
        os.utime(use.fileno())
        yield


def precompile_once(
    settings: Settings, precompile: Callable[[], Observation], lead: Lead, folder: str
) -> Observation | None:
    """Returns the run if it was a mishap. Otherwise it leaves its messages, whether or not the header compiled."""
    with first_to_reach(f"{folder}.lock"):
        if not os.path.exists(f"{folder}/{MESSAGES}"):
            _make_room(settings["header_folder"])
            os.makedirs(folder, exist_ok=True)
            with open(f"{folder}/{HEADER}", "wb") as file:
                file.write(os.fsencode(lead.directives))
            if is_mishap(seen := precompile()):
                return seen
            with open(f"{folder}/{MESSAGES}", "wb") as file:
                file.write(seen.stderr)
    return None


def _make_room(top: str) -> None:
    uses = [entry.path for entry in os.scandir(top) if entry.name.endswith(".use")]
    total = 0
    for path in sorted(uses, key=os.path.getmtime, reverse=True):
        with contextlib.suppress(OSError), open(path, "ab") as use:
            total += os.path.getsize(f"{(folder := path.removesuffix('.use'))}/{HEADER}.gch")
            if total > _MOST_BYTES:
                fcntl.flock(use, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove_scratch_folder(folder)
