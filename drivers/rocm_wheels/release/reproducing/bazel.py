"""Calls the Bazel of the user's workspace."""

import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.errors import UserError, printable
from rocm_wheels.base.files import find_workspace
from rocm_wheels.base.processes import run

_ERROR_LINES = 20


@dataclass(frozen=True)
class Bazel:
    # The program, with its start-up options.
    program: Sequence[str]
    flags: Sequence[str]

    def output_base(self) -> Path:
        return Path(self._ask("info", "output_base").removesuffix("\n"))

    def cquery(self, expression: str, *options: str) -> str:
        return self._ask("cquery", expression, *self.flags, *options)

    def files(self, expression: str) -> list[str]:
        """Returns the targets' files, relative to the execution root. Nothing is built."""
        return sorted(set(self.cquery(expression, "--output=files").splitlines()))

    def build_command(self, targets: Sequence[str]) -> list[str]:
        return [*self.program, "build", *targets, *self.flags]

    def _ask(self, *arguments: str) -> str:
        command = [*self.program, *arguments]
        if (result := run(command)).status:
            lines = result.errors.splitlines()
            start = next((number for number, line in enumerate(lines) if line.startswith("ERROR")), -_ERROR_LINES)
            excerpt = [printable(line) for line in lines[start:][:_ERROR_LINES]]
            raise UserError("\n  ".join([f"`{printable(shlex.join(command))}` failed:", *excerpt]))
        return result.output


def run_aloud(command: Sequence[str], environment: Mapping[str, str] | None = None, umask: int = -1) -> bool:
    """Shows Bazel's messages, and returns whether it succeeded."""
    process = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, env={**os.environ, **(environment or {})}, umask=umask
    )
    try:
        return process.wait() == 0
    except KeyboardInterrupt:
        # Wait for Bazel to end its actions, which must be gone before their folders are deleted.
        process.send_signal(signal.SIGINT)
        process.wait()
        raise


def find_bazel(folder: Path) -> str:
    """Returns the program that is most likely to have made the user's builds in `folder`."""
    workspace = find_workspace(folder)
    if workspace is None:
        raise UserError(f"there is no MODULE.bazel in or above {folder}. Run this in the target's workspace.")
    # Under `bazel run`, this file is a link into the rules' own tree, which has a bazelw.
    rules = Path(__file__).resolve().parents[4]
    for name in (workspace / "bazelw", rules / "bazelw", "bazelisk", "bazel"):
        if found := shutil.which(name):
            return str(found)
    raise UserError(f"there is no bazelw in {workspace}, and no bazelisk or bazel on PATH. Name one with --bazel.")
