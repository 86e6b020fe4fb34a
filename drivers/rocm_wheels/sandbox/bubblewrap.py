"""Runs commands in a root, with a clean environment and no network."""

import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rocm_wheels.errors import UserError
from rocm_wheels.sandbox import layout

HOST_BUBBLEWRAP = "host-bubblewrap"
_NAMESPACES = ("--unshare-all", "--unshare-user", "--uid", layout.USER_ID, "--gid", layout.USER_ID)


def find_bubblewrap(isolation: str, runtime: Path | None) -> list[str]:
    """Returns the command that starts bubblewrap. `runtime` is the drivers' unpacked layer."""
    if isolation == HOST_BUBBLEWRAP or runtime is None:
        if found := shutil.which("bwrap"):
            return [found]
        raise UserError("this machine has no bwrap on its PATH. Install the package bubblewrap.")
    return [str(runtime.resolve() / "run"), "bwrap"]


def check_namespaces(bubblewrap: Sequence[str]) -> None:
    probe = [*bubblewrap, *_NAMESPACES, "--ro-bind", "/", "/", "--proc", "/proc", "/bin/sh", "-c", ":"]
    result = subprocess.run(probe, capture_output=True, text=True, check=False)
    if result.returncode:
        raise UserError(
            f"this machine does not let bubblewrap make user namespaces ({result.stderr.strip()}).\n"
            "  Ubuntu 24.04 and later: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0\n"
            "  Docker: run with --security-opt seccomp=unconfined --security-opt apparmor=unconfined "
            "--security-opt systempaths=unconfined\n"
            f"  Where only the system's bwrap is allowed to: --//config:isolation={HOST_BUBBLEWRAP}"
        )


@dataclass(frozen=True)
class Sandbox:
    """Mounts map a path inside the root to a path on the host."""

    bubblewrap: Sequence[str]
    root: Path
    environment: Mapping[str, str]
    writable: Mapping[str, Path] = field(default_factory=dict)
    read_only: Mapping[str, Path] = field(default_factory=dict)
    devices: Sequence[Path] = ()

    def command(self, argv: Sequence[str], cwd: str) -> list[str]:
        command = [*self.bubblewrap, *_NAMESPACES, "--hostname", layout.HOST_NAME, "--die-with-parent"]
        command += ["--ro-bind", str(self.root), "/", "--proc", "/proc", "--dev", "/dev"]
        for folder in ("/tmp", layout.CACHE, layout.INPUTS):
            command += ["--tmpfs", folder]
        for option, mounts in (("--bind", self.writable), ("--ro-bind", self.read_only)):
            for inside, outside in mounts.items():
                command += [option, str(outside.resolve()), inside]
        for device in self.devices:
            command += ["--dev-bind", str(device), str(device)]
        command += ["--chdir", cwd, "--clearenv"]
        for name, value in sorted(self.environment.items()):
            command += ["--setenv", name, value]
        return [*command, "--", *argv]
