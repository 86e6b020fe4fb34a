"""What the commands that read wheels share: finding them, the progress bar and the exit status."""

import contextlib
import glob
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

from tqdm import tqdm

from rocm_wheels.base.errors import UserError, did_you_mean, printable
from rocm_wheels.wheel.audit.findings import Code, counted, listed
from rocm_wheels.wheel.audit.zips import Progress

EXIT_UNREADABLE = 2
_SECONDS_BEFORE_THE_BAR = 0.5


def wheels_at(argument: str) -> list[Path]:
    """Takes a file, a folder or a pattern, which not every shell expands. Finding nothing is an error."""
    name = os.path.expanduser(argument)
    paths = [Path(it) for it in ([name] if os.path.lexists(name) else sorted(_matching(name)))]
    if not paths:
        problem = "does not exist" if glob.escape(name) == name else "matches nothing"
        raise UserError(f"{argument!r} {problem}. Give a wheel, or a folder of wheels.")
    wheels = []
    for path in paths:
        if not path.is_dir():
            wheels.append(path)
        elif found := sorted(it for _, files in _walk(path) for it in files if it.suffix.lower() == ".whl"):
            wheels += found
        else:
            names = sorted(os.listdir(path))
            holds = f"{counted(len(names), 'other name')}: {listed(names)}" if names else "nothing"
            raise UserError(f"{path} should hold .whl files, and holds {holds}.")
    return wheels


def _walk(top: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Yields each folder once, with its files. It follows links, such as bazel-bin, even if they form a loop."""
    seen = set()
    for folder, subfolders, files in os.walk(top, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
        else:
            seen.add(real)
            subfolders.sort()
            yield Path(folder), [Path(folder, file) for file in files]


def _matching(pattern: str) -> set[str]:
    """Expands a pattern. `**` is handled here, because glob's own would follow a loop of links round and round."""
    parts = Path(pattern).parts
    if "**" not in parts:
        return set(glob.glob(pattern))
    index = parts.index("**")
    tops, rest = glob.glob(str(Path(*parts[:index]))), parts[index + 1 :]
    if not rest:
        return set(tops)
    folders = (glob.escape(str(folder)) for top in tops for folder, _ in _walk(Path(top)))
    return {path for folder in folders for path in _matching(os.path.join(folder, *rest))}


def without_repeats(paths: Iterable[Path]) -> list[Path]:
    return list({os.path.realpath(path): path for path in paths}.values())


def allowed_codes(lists: Sequence[str]) -> list[str]:
    codes = re.findall(r"[^\s,;]+", ",".join(lists).lower().replace("_", "-"))
    for code in codes:
        if code not in list(Code):
            raise UserError(f"--allow: {code!r} is no finding's code. {did_you_mean(code, map(str, Code))}")
    return codes


@contextlib.contextmanager
def progress_bar(wheels: Sequence[Path]) -> Iterator[Progress | None]:
    """Shows only on a terminal, and only once there is something to wait for."""
    if not sys.stderr or not sys.stderr.isatty():
        yield None
        return
    total = sum(wheel.stat().st_size for wheel in wheels if wheel.is_file())
    with tqdm(
        desc="Reading", total=total, unit="B", unit_scale=True, leave=False, delay=_SECONDS_BEFORE_THE_BAR
    ) as bar:
        yield bar.update


def write(text: str) -> None:
    """Prints to standard output, and ignores a reader such as `head` that closes the pipe early."""
    with contextlib.suppress(BrokenPipeError):
        _write(sys.stdout, text)


def complain(message: str, kind: str = "error") -> None:
    """Prints to standard error, and ignores a failure to do so, so that the exit status still reports the error."""
    with contextlib.suppress(OSError):
        _write(sys.stderr, f"{kind}: {printable(message)}\n")


def _write(stream: TextIO | None, text: str) -> None:
    """A closed stream is None. A name that the terminal's encoding lacks is escaped."""
    if not stream:
        return
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), end="", file=stream, flush=True)
    except OSError:
        # Python would flush the stream again as it exits, fail, and change the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def refusing_bad_input(body: Callable[[], int]) -> int:
    """Turns an error into the exit status 2, since 1 means a finding in wheels that could be read."""
    try:
        return body()
    except (UserError, OSError) as error:
        complain(str(error))
        return EXIT_UNREADABLE
