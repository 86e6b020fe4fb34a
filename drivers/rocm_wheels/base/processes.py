"""Runs other programs. None of them can read the user's terminal."""

import shlex
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Finished:
    status: int
    # Decoded as file names are, so that no byte is lost.
    output: str
    errors: str

    @property
    def last_error(self) -> str:
        """The last line of standard error, which is where Python and most tools give their reason."""
        return self.errors.strip().rpartition("\n")[2]


def run(
    command: Command,
    *,
    stdin: bytes = b"",
    environment: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    timeout: float | None = None,
    merge_errors: bool = False,
) -> Finished:
    """Returns what the program printed. With `merge_errors`, its standard error goes into `output` too."""
    stderr = subprocess.STDOUT if merge_errors else subprocess.PIPE
    result = subprocess.run(
        command,
        input=stdin,
        stdout=subprocess.PIPE,
        stderr=stderr,
        env=environment,
        cwd=cwd,
        timeout=timeout,
        check=False,
    )
    output, errors = ((data or b"").decode(errors="surrogateescape") for data in (result.stdout, result.stderr))
    return Finished(result.returncode, output, errors)


def run_logged(
    command: Command,
    log: Path,
    *,
    shown: Sequence[str] = (),
    environment: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> int:
    """Appends the command `shown` and the program's output to the log, and returns its exit status."""
    with log.open("a", encoding="utf-8") as file:
        if shown:
            print("+", shlex.join(shown), file=file, flush=True)
        return subprocess.call(
            command,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            env=environment,
            cwd=cwd,
            start_new_session=True,
        )
