"""Answers, from declared inputs, what AOTriton's CMake files would download or build a second time.

The recipe copies this file into the rootfs and runs it at the top of the source, so it imports nothing of ours.
"""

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
