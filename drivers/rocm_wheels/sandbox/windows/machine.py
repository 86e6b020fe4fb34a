"""What a build takes from the machine: Visual Studio, Python and the build tools."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host

# 1.11 can loop for ever, and 1.13.0 writes response files that link.exe misreads.
OLDEST_NINJA = (1, 13, 1)

# Without these, Windows's own libraries fail in odd ways.
_OF_WINDOWS = ("COMSPEC", "PROGRAMDATA", "PROGRAMFILES", "PROGRAMFILES(X86)", "SYSTEMDRIVE", "SYSTEMROOT")
# CMake detects the CPU from PROCESSOR_ARCHITECTURE. Without it, torch would leave out its vectorised code.
_ON_ANY_WINDOWS = {"OS": "Windows_NT", "PATHEXT": ".COM;.EXE;.BAT;.CMD", "PROCESSOR_ARCHITECTURE": "AMD64"}
# vcvars64.bat sets them. clang-cl, CMake and setuptools find MSVC through them.
_NEEDED_OF_MSVC = ("INCLUDE", "LIB", "VCTOOLSINSTALLDIR", "VCTOOLSREDISTDIR", "VCTOOLSVERSION", "VSCMD_ARG_TGT_ARCH")
_FURTHER_OF_MSVC = (
    "LIBPATH",
    "VCINSTALLDIR",
    "VISUALSTUDIOVERSION",
    "VSINSTALLDIR",
    "WINDOWSSDKDIR",
    "WINDOWSSDKVERSION",
)
_USE_BAZELW = "Start Bazel with bazelw.cmd from a plain prompt, or from the x64 Native Tools Command Prompt."
_DESCRIBE_PYTHON = (
    "import sys, sysconfig; t = 't' if sysconfig.get_config_var('Py_GIL_DISABLED') else '';"
    " print('python%d.%d' % sys.version_info[:2] + t, sys.maxsize > 2**32); print(sys.executable)"
)


class Machine:
    def __init__(self, host: Host) -> None:
        # Windows ignores the case of these names. repositories/host.bzl lists those that reach here.
        self._variables = {name.upper(): value for name, value in host.environment.items() if value}
        self.search_path = self.variable("PATH")

    def variable(self, name: str) -> str:
        return self._variables.get(name.upper(), "")

    def folder(self, variable: str) -> Path | None:
        return Path(value) if (value := self.variable(variable)) else None

    def program(self, name: str, way_out: str = "Install it") -> str:
        if found := shutil.which(name, path=self.search_path):
            return found
        raise UserError(f"the build needs {name}, and PATH has none. {way_out}.")

    def git(self) -> str:
        return self.program("git", "Install Git for Windows")

    def ccache(self) -> str:
        return self.program("ccache", "Install it, or pass --//config:compile_cache=off")

    def bare_environment(self) -> dict[str, str]:
        """Returns what any Windows has."""
        system = self.folder("SYSTEMROOT")
        own = {name: self._variables[name] for name in _OF_WINDOWS if name in self._variables}
        return own | _ON_ANY_WINDOWS | {"PATH": str(system / "System32") if system else "", "WINDIR": str(system or "")}

    def compiler_environment(self) -> dict[str, str]:
        """Returns MSVC's variables, after checking for tools that would otherwise make the build fail late."""
        if missing := [name for name in _NEEDED_OF_MSVC if not self.variable(name)]:
            raise UserError(f"MSVC's environment is not set up: it lacks {', '.join(missing)}. {_USE_BAZELW}")
        if (target := self.variable("VSCMD_ARG_TGT_ARCH")) != "x64":
            raise UserError(f"MSVC's environment is for {target!r}, and ROCm is for x64. {_USE_BAZELW}")
        self.program("cmake")
        self._check_ninja()
        # Put MSVC first on PATH, since Git for Windows has an unrelated link.exe.
        tools = Path(self.variable("VCTOOLSINSTALLDIR"), "bin/Hostx64/x64")
        msvc = {name: value for name in (*_NEEDED_OF_MSVC, *_FURTHER_OF_MSVC) if (value := self.variable(name))}
        return self.bare_environment() | msvc | {"PATH": os.pathsep.join([str(tools), self.search_path])}

    def _check_ninja(self) -> None:
        wanted = ".".join(map(str, OLDEST_NINJA))
        ninja = self.program("ninja", f"Install {wanted} or later")
        version = _output([ninja, "--version"]).strip()
        if tuple(map(int, re.findall(r"\d+", version)[:3])) < OLDEST_NINJA:
            raise UserError(
                f"{ninja} is ninja {version[:40] or 'of no known version'}, which can hang or break long links. "
                f"Put {wanted} or later before it on PATH."
            )

    def python(self, name: str) -> str:
        """Returns the interpreter for a name such as python3.13."""
        for command in self._pythons(name):
            match _output([*command, "-I", "-X", "utf8", "-c", _DESCRIBE_PYTHON]).splitlines():
                case [facts, executable] if facts == f"{name} True":
                    return executable
        raise UserError(
            f"neither `py` nor PATH has a 64-bit Python {name.removeprefix('python')}. "
            "Install it from python.org, or change --//config:python."
        )

    def _pythons(self, name: str) -> Iterator[list[str]]:
        for folder in filter(None, self.search_path.split(os.pathsep)):
            yield from ([found] for it in (name, "python") if (found := shutil.which(it, path=folder)))
        if launcher := shutil.which("py", path=self.search_path):
            yield [launcher, name.replace("python", "-")]


def _output(command: list[str]) -> str:
    """Returns nothing for a program that fails, as the Microsoft Store's placeholder for Python does."""
    try:
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError:
        return ""
    return "" if result.returncode else result.stdout.decode(errors="surrogateescape")
