"""Runs commands in a bubblewrap sandbox, with only the given environment variables and no network."""

import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.sandbox import layout

HOST_BUBBLEWRAP = "host-bubblewrap"
_UNSHARE = ("unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc")
_NAMESPACES = ("--unshare-all", "--unshare-user", "--uid", layout.USER_ID, "--gid", layout.USER_ID)


def locked_bubblewrap() -> list[str]:
    """Returns the command for the bubblewrap beside the drivers' Python, or nothing on another Python."""
    starter = Path(sys.prefix).resolve().parent / "start_program"
    return [str(starter), "bwrap"] if starter.is_file() else []


def find_bubblewrap(isolation: str, search_path: str | None) -> list[str]:
    if isolation == HOST_BUBBLEWRAP:
        if found := shutil.which("bwrap", path=search_path):
            return [found]
        raise UserError("this machine has no bwrap on its PATH. Install the package bubblewrap.")
    if command := locked_bubblewrap():
        return command
    raise UserError(f"{sys.executable} is not the drivers' locked Python. Use the isolation {HOST_BUBBLEWRAP}.")


def check_namespaces(bubblewrap: Sequence[str]) -> None:
    """With no bubblewrap at hand, asks for the same namespaces through unshare."""
    probe = [*bubblewrap, *_NAMESPACES, "--ro-bind", "/", "/", "--proc", "/proc"] if bubblewrap else list(_UNSHARE)
    probe += ["/bin/sh", "-c", ":"]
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
    """`writable` and `read_only` map a path inside the sandbox to the path on the host that is mounted there."""

    bubblewrap: Sequence[str]
    rootfs: Path
    environment: Mapping[str, str]
    writable: Mapping[str, Path] = field(default_factory=dict)
    read_only: Mapping[str, Path] = field(default_factory=dict)
    devices: Sequence[Path] = ()

    def plus(
        self,
        *,
        environment: Mapping[str, str] | None = None,
        writable: Mapping[str, Path] | None = None,
        read_only: Mapping[str, Path] | None = None,
    ) -> "Sandbox":
        return replace(
            self,
            environment={**self.environment, **(environment or {})},
            writable={**self.writable, **(writable or {})},
            read_only={**self.read_only, **(read_only or {})},
        )

    def on_host(self, inside: str) -> Path:
        """Returns where a path of the sandbox lies, seen from outside."""
        for point, folder in sorted({**self.writable, **self.read_only}.items(), reverse=True):
            if f"{inside}/".startswith(f"{point}/"):
                return folder / Path(inside).relative_to(point)
        return self.rootfs / inside.lstrip("/")

    def command(self, argv: Sequence[str], cwd: str) -> list[str]:
        command = [*self.bubblewrap, *_NAMESPACES, "--hostname", layout.HOST_NAME, "--die-with-parent"]
        for name in layout.SYSTEM_FOLDERS:
            command += ["--ro-bind", str(self.rootfs / name), f"/{name}"]
        if (self.rootfs / "opt").is_dir():
            command += ["--ro-bind", str(self.rootfs / "opt"), "/opt"]
        for name in layout.MERGED_INTO_USR:
            command += ["--symlink", f"usr/{name}", f"/{name}"]
        command += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        for option, mounts in (("--bind", self.writable), ("--ro-bind", self.read_only)):
            for inside, outside in mounts.items():
                command += [option, str(outside.resolve()), inside]
        for device in self.devices:
            command += ["--dev-bind", str(device), str(device)]
        command += ["--remount-ro", "/", "--chdir", cwd, "--clearenv"]
        for name, value in sorted(self.environment.items()):
            command += ["--setenv", name, value]
        return [*command, "--", *argv]
