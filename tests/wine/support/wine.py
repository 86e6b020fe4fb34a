"""Runs Windows programs under Wine, in a sandbox whose only drive is C:."""

import contextlib
import json
import os
import re
import select
import subprocess
from pathlib import Path, PureWindowsPath

from rocm_wheels.sandbox import layout

PYTHON = r"C:\Program Files\Python312\python.exe"
# What Windows gives every process.
SYSTEM = {
    "ComSpec": r"C:\windows\system32\cmd.exe",
    "PATH": r"C:\windows\system32",
    "PATHEXT": ".COM;.EXE;.BAT;.CMD",
    "ProgramFiles": r"C:\Program Files",
    "ProgramFiles(x86)": r"C:\Program Files (x86)",
    "SystemDrive": "C:",
    "SystemRoot": r"C:\windows",
    "TEMP": r"C:\Temp",
    "TMP": r"C:\Temp",
}
_OF_WINE = {
    "HOME": "/tmp",
    "LC_ALL": "C.UTF-8",
    "USER": "builder",
    "WINEDEBUG": "-all",
    # Wine would offer to download .NET and a browser engine. Its debugger, if it crashes too, starts itself for ever.
    "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe,winemenubuilder.exe=",
    "WINEPREFIX": "/prefix",
    "WINESERVER": "/usr/lib/wine/wineserver64",
}
# The limit on open files bounds how many processes the server takes. It writes the registry as it ends.
_SESSION = 'ulimit -n 2048; /usr/lib/wine/wine64 "$@"; "$WINESERVER" --kill; "$WINESERVER" --wait'
_TIMEOUT_SECONDS = 300
_NO_FONTS = re.compile(r"Wine cannot find the FreeType font library\..*?freetype\.org\n", re.S)


def on_drive(prefix, path):
    """Returns where Linux sees a path of C:."""
    return prefix.joinpath("drive_c", *PureWindowsPath(path).parts[1:])


def _sandboxed(rootfs, prefix, read_only, argv):
    """The network is shared, for the tests' servers on loopback. No process outlives the PID namespace."""
    command = ["bwrap", "--unshare-all", "--share-net", "--unshare-user", "--uid", layout.USER_ID, "--die-with-parent"]
    command += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--bind", prefix, "/prefix", "--clearenv"]
    for name in layout.SYSTEM_FOLDERS:
        command += ["--ro-bind", rootfs / name, f"/{name}"]
    for name in layout.MERGED_INTO_USR:
        command += ["--symlink", f"usr/{name}", f"/{name}"]
    for inside, outside in read_only.items():
        command += ["--ro-bind", outside, on_drive(Path("/prefix"), inside)]
    for name, value in _OF_WINE.items():
        command += ["--setenv", name, value]
    return [*command, "--chdir", "/prefix/drive_c", "/usr/bin/dash", "-c", _SESSION, "wine", *argv]


class Wine:
    def __init__(self, prefix, agent):
        self._prefix, self._agent = prefix, agent

    def path(self, path):
        return on_drive(self._prefix, path)

    def run(self, argv, *, cwd="C:\\", env=None, status=0):
        """Returns what the program printed. `argv` is a list, or a whole command line."""
        request = {"args": argv, "cwd": cwd, "env": SYSTEM | (env or {})}
        print(json.dumps(request, default=str), file=self._agent.stdin, flush=True)
        if not select.select([self._agent.stdout], [], [], _TIMEOUT_SECONDS)[0]:
            self._agent.kill()
        answer = self._agent.stdout.readline()
        assert answer, f"Wine ended, or took over {_TIMEOUT_SECONDS} seconds, while it ran {argv}"
        found, printed = json.loads(answer)
        printed = _NO_FONTS.sub("", printed)
        assert found == status, f"{argv} ended with {found}:\n{printed}"
        return printed


@contextlib.contextmanager
def start_wine(rootfs, prefix, read_only=None):
    """Wine sets a new prefix up by itself. `read_only` maps folders of C: to the folders that are shown there."""
    (prefix / "dosdevices").mkdir(exist_ok=True)
    if not os.path.lexists(drive := prefix / "dosdevices/c:"):
        drive.symlink_to("../drive_c")
    on_drive(prefix, SYSTEM["TEMP"]).mkdir(exist_ok=True)
    agent = Path(__file__).with_name("agent.py").read_text()
    command = _sandboxed(rootfs, prefix, read_only or {}, [PYTHON, "-I", "-B", "-c", agent])
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Wine(prefix, process)
            process.communicate(timeout=_TIMEOUT_SECONDS)
        finally:
            process.kill()
