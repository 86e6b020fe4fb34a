"""Answers, from declared inputs, what AOTriton's CMake files would download or build a second time.

The recipe copies this file into the rootfs and runs it at the top of the source, so it imports nothing of ours.
"""

import hashlib
import importlib.metadata
import shutil
import subprocess
import sys
import venv
from pathlib import Path
from typing import NoReturn

# `setup.py develop` and `pip install .` both succeed on this, and install no module.
_EMPTY_PROJECT = """import sys
if "develop" not in sys.argv:
    from setuptools import setup
    setup(name="triton-is-installed", version="0", py_modules=[])
"""


def set_up(folder: Path) -> None:
    """Makes the virtual environment that CMake is about to make, with every installed package in sight."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/python*/site-packages")
    (site / "installed.pth").write_text("".join(f"{entry}\n" for entry in sys.path), encoding="utf-8")
    # CMake runs `python -m venv` on it again, which would ask for a Debian package that the rootfs does without.
    (site / "ensurepip.py").touch()
    # CMake runs this too, but ignores its failure.
    if subprocess.call([folder / "bin/python", "-m", "pip", "install", "--quiet", "-r", "requirements.txt"]):
        sys.exit("AOTriton needs pip and all of its requirements.txt. Add what is missing to the build's requirements.")
    git = folder / "git"
    git.write_text(f'#!/bin/sh\nexec {sys.executable} -P {__file__} git {Path.cwd()} "$@"\n', encoding="utf-8")
    git.chmod(0o755)


def hand_over_kernels(folder: Path, launcher: str, guard: str) -> None:
    """Makes the environment's Python pass each compile of a kernel to the launcher, which sets the variable `guard`."""
    triton = importlib.metadata.distribution("triton")
    files = sorted(it for it in triton.files or [] if it.suffix != ".pyc" and not it.parts[0].startswith("."))
    # The CMake files count too, since they choose the variables that Triton sees.
    found = (it for pattern in ("*.py", "CMakeLists.txt", "*.cmake") for it in Path().rglob(pattern))
    own = sorted(it for it in found if it.parts[0] != "third_party")
    digest = hashlib.sha256()
    linker = "own"
    for name, content in [*((it, it.read_binary()) for it in files if it.hash), *((it, it.read_bytes()) for it in own)]:
        digest.update(b"%b\0%b" % (bytes(name), hashlib.sha256(content).digest()))
        # Older releases of Triton link with the SDK's lld. With the others, a new SDK changes no kernel.
        if name.suffix == ".py" and b"TRITON_HIP_LLD_PATH" in content:
            linker = "sdk"
    command = [launcher, digest.hexdigest(), linker, f"{folder}/bin/python"]
    is_kernel = f"'--kernel_name' in sys.orig_argv and {guard!r} not in os.environ"
    (site,) = folder.glob("lib/python*/site-packages")
    hook = f"import os, sys; {is_kernel} and os.execv({launcher!r}, {command!r} + sys.orig_argv[1:])\n"
    (site / "kernels.pth").write_text(hook, encoding="utf-8")


def hollow_out_triton() -> None:
    """Before 0.11 no option stops the build of third_party/triton, whose setup.py lies in one of two places."""
    top = Path("third_party/triton")
    shutil.rmtree(top, ignore_errors=True)
    for project in (top, top / "python"):
        project.mkdir(parents=True)
        (project / "setup.py").write_text(_EMPTY_PROJECT, encoding="utf-8")


def fail_in_cmake(message: str) -> NoReturn:
    # CMake's own error tells only the exit status, and a failed build shows its first error.
    sys.exit(f"CMake Error: {message}")


def clone(source: Path, url: str, destination: str = "") -> None:
    name = url.rpartition("/")[2].removesuffix(".git")
    declared = source / "third_party" / name.lower()
    if not any(declared.glob("*")):
        fail_in_cmake(
            f"AOTriton clones {url}, and builds have no network. Its tree must be at third_party/{name.lower()} "
            "in AOTriton's source: lock the stack again, or put it there in your checkout."
        )
    Path(destination or name).symlink_to(declared)


def main(arguments: list[str]) -> None:
    match arguments:
        case ["set-up", folder]:
            set_up(Path(folder))
        case ["hand-over-kernels", folder, launcher, guard]:
            hand_over_kernels(Path(folder), launcher, guard)
        case ["hollow-out-triton"]:
            hollow_out_triton()
        case ["git", _, "--version"]:
            print("git version 2")
        case ["git", source, "clone", "--depth", _, "--branch", _, *place] if len(place) in (1, 2):
            clone(Path(source), *place)
        case _:
            call = " ".join(arguments[2:])
            fail_in_cmake(f"AOTriton runs `git {call}`, and builds have no git. Patch that call out.")


if __name__ == "__main__":
    main(sys.argv[1:])
