"""Starts the agent (agent.py) in a sandbox, sends it commands, and stops it."""

import contextlib
import inspect
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from rocm_wheels.base.cache_folder import held_locks
from rocm_wheels.base.errors import UserError
from rocm_wheels.building.jax.inner_bazel import agent
from rocm_wheels.compiling.remote_cache import pipes
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox

SESSION = "/session"
IDLE_HOURS = 3

_POLL_SECONDS = 0.02


class Session:
    def __init__(self, folder: Path) -> None:
        """`folder` is mounted at SESSION in the sandbox."""
        self.folder = folder
        self._control = str(folder / agent.CONTROL_SOCKET)
        self._process: subprocess.Popen[bytes] | None = None

    def is_alive(self) -> bool:
        try:
            pipes.connect(self._control).close()
        except OSError:
            return False
        return True

    def start(self, sandbox: Sandbox, python: str, *, outlives_driver: bool) -> None:
        for module in (agent, pipes):
            (copy := self.folder / f"{module.__name__.replace('.', '/')}.py").parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(inspect.getfile(module), copy)
        main = "from rocm_wheels.building.jax.inner_bazel.agent import main\nmain()\n"
        (self.folder / "__main__.py").write_text(main, encoding="utf-8")
        command = sandbox.command([python, "-I", "-S", "-B", SESSION, SESSION, str(IDLE_HOURS * 3600)], layout.WORK)
        if outlives_driver:
            # --die-with-parent must stay, or Bazel's server would outlive the agent. So a shell becomes the parent in
            # place of this driver, which ends sooner.
            command = ["/bin/sh", "-c", '"$@"; exit', "sh", *command]
        with (log := self.folder / "agent.log").open("wb") as output:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd="/",
                start_new_session=True,
                pass_fds=held_locks(),
            )
        while not self.is_alive():
            if self._process.poll() is not None:
                raise UserError(
                    f"cannot enter the build environment: {log.read_text(encoding='utf-8', errors='replace').strip()}"
                )
            time.sleep(_POLL_SECONDS)

    def run(self, argv: Sequence[str], environment: Mapping[str, str], log: Path) -> int:
        """Returns the exit status, as a shell gives it. A sandbox that ends meanwhile counts as killed."""
        with log.open("ab") as output, pipes.connect(self._control) as connection:
            socket.send_fds(connection, [b"!"], [output.fileno()])
            connection.sendall(json.dumps({"argv": argv, "environment": environment}).encode() + b"\n")
            return int(connection.recv(16) or 137)

    def stop(self) -> bool:
        """Returns whether there was anything to stop."""
        if was_alive := self.is_alive():
            self.run([], {}, Path(os.devnull))
        if self._process:
            if not was_alive and self._process.poll() is None:
                # It may still be starting.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        return was_alive
