"""What the commands that read wheels share: finding them, the progress bar and the exit status."""

import contextlib
import glob
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from rocm_wheels.audit.findings import counted, listed
from rocm_wheels.audit.zips import Progress
from rocm_wheels.errors import UserError, printable

EXIT_UNREADABLE = 2
_SECONDS_BEFORE_THE_BAR = 0.5


def wheels_at(argument: str) -> list[Path]:
    """Takes a file, a folder or a pattern, which not every shell expands. Finding nothing is an error."""
    name = os.path.expanduser(argument)
    paths = [Path(it) for it in ([name] if os.path.lexists(name) else sorted(glob.glob(name)))]
    if not paths:
        problem = "does not exist" if glob.escape(name) == name else "matches nothing"
        raise UserError(f"{argument!r} {problem}. Give a wheel, or a folder of wheels.")
    wheels = []
    for path in paths:
        if not path.is_dir():
            wheels.append(path)
        elif found := sorted(it for it in path.rglob("*") if it.suffix.lower() == ".whl" and not it.is_dir()):
            wheels += found
        else:
            names = sorted(os.listdir(path))
            holds = f"{counted(len(names), 'other name')}: {listed(names)}" if names else "nothing"
            raise UserError(f"{path} should hold .whl files, and holds {holds}.")
    return wheels


def without_repeats(paths: Iterable[Path]) -> list[Path]:
    return list({os.path.realpath(path): path for path in paths}.values())


@contextlib.contextmanager
def progress_bar(wheels: Sequence[Path]) -> Iterator[Progress | None]:
    """Shows only on a terminal, and only once there is something to wait for."""
    if not sys.stderr.isatty():
        yield None
        return
    total = sum(wheel.stat().st_size for wheel in wheels if wheel.is_file())
    with tqdm(
        desc="Reading", total=total, unit="B", unit_scale=True, leave=False, delay=_SECONDS_BEFORE_THE_BAR
    ) as bar:
        yield bar.update


def write(text: str) -> None:
    """A name that the terminal's encoding lacks is escaped, and a reader such as `head` may leave early."""
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def refusing_bad_input(body: Callable[[], int]) -> int:
    """Status 1 is kept for what was found in wheels that could be read."""
    try:
        return body()
    except (UserError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return EXIT_UNREADABLE
