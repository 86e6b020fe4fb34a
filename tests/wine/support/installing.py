"""Installs Wine, and Python, CMake, ninja and LLVM for Windows, from the locks into the cache folder."""

import contextlib
import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from rocm_wheels.base.files import created_once
from rocm_wheels.base.host import Host
from rocm_wheels.base.web import Client
from rocm_wheels.sandbox import conda_packages, layout
from rocm_wheels.stacks.debian.bazel_modules import unpack_locked
from rocm_wheels.stacks.locking.conda import channel
from rocm_wheels.stacks.locking.downloads import Downloads
from rocm_wheels.stacks.locking.index import Link
from tests.support.files import REPOSITORY, write_tree
from tests.wine.support.wine import PYTHON, on_drive, start_wine

CMAKE = r"C:\Program Files\CMake"
NINJA = r"C:\Program Files\Ninja"
ZIG = r"C:\Zig"
# The virtual environment that the drivers run in, and the wheels that it was made from.
RUNTIME = r"C:\Runtime"
_WHEELS = r"C:\Wheels"

_LOCKS = REPOSITORY / "tests/wine/locks"
_REQUIREMENTS = REPOSITORY / "third_party/python/windows.txt"
# The folders of C: that no test changes.
_SHARED = (r"C:\windows", r"C:\Program Files", ZIG, RUNTIME)


def _unpack_wine(rootfs):
    lock = json.loads((_LOCKS / "debian.json").read_bytes())
    write_tree(rootfs, layout.SYSTEM_FILES)
    for package in lock["layers"]["wine"]["packages"]:
        unpack_locked(package, lock["snapshots"], rootfs)
        (rootfs / f"{package['name']}.deb").unlink()
    # Debian's install script does this: it marks MinGW's zlib as one of Wine's own libraries, which user32 needs.
    zlib = bytearray((rootfs / "usr/x86_64-w64-mingw32/lib/zlib1.dll").read_bytes())
    zlib[64:96] = b"Wine builtin DLL".ljust(32, b"\0")
    (rootfs / "usr/lib/x86_64-linux-gnu/wine/x86_64-windows/zlib1.dll").write_bytes(zlib)


def _unpack_python(folder, scratch):
    downloads = Downloads(Client(), Host(scratch))
    for package in json.loads((_LOCKS / "conda.json").read_bytes())["packages"]:
        file = downloads.get(Link(f"{channel()}/{package['path']}", package["name"], package["sha256"]))
        conda_packages.extract(file, folder, lambda name: not name.startswith("info/") and not name.endswith(".pdb"))
    # As in python.org's layout, the DLLs lie beside the program, and need no activated environment.
    for library in folder.glob("Library/bin/*.dll"):
        library.replace(folder / library.name)


def _download_wheels(requirements, folder):
    folder.mkdir()
    # pip would judge the markers for Linux.
    (folder / "requirements").write_text(re.sub(r" ; [^\\\n]*", " ", requirements.read_text()))
    wanted = ["--only-binary=:all:", "--python-version=3.12", "--platform=win_amd64", "--no-deps", "--require-hashes"]
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-cache-dir", "--requirement=requirements"]
    subprocess.run([*pip, *wanted], cwd=folder, check=True)


def _unpack_tools(prefix, scratch):
    _download_wheels(_LOCKS / "tools.txt", scratch / "tools")
    for project, pattern, folder in [
        ("cmake", r"cmake/data/((?:bin|share)/.*[^/])", CMAKE),
        ("ninja", r".*/(ninja\.exe)", NINJA),
        ("ziglang", r"ziglang/(zig\.exe)", ZIG),
    ]:
        with zipfile.ZipFile(next(scratch.glob(f"tools/{project}-*.whl"))) as wheel:
            members = filter(None, (re.fullmatch(pattern, name) for name in wheel.namelist()))
            write_tree(on_drive(prefix, folder), {member[1]: wheel.read(member[0]) for member in members})


def _make_runtime(wine):
    """These are the commands of rules_rocm/private/repositories/windows.bzl."""
    _download_wheels(_REQUIREMENTS, wine.path(_WHEELS))
    wine.path(RUNTIME).mkdir()
    shutil.copy(_REQUIREMENTS, wine.path(RUNTIME) / "requirements.txt")
    wine.run([PYTHON, "-I", "-m", "venv", "."], cwd=RUNTIME)
    options = ["--no-input", "--only-binary=:all:", "--require-hashes", "-r", "requirements.txt"]
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": _WHEELS, "USERPROFILE": r"C:\Temp"}
    wine.run([rf"{RUNTIME}\Scripts\python.exe", "-I", "-m", "pip", "install", *options], cwd=RUNTIME, env=offline)
    shutil.rmtree(wine.path(_WHEELS))


def _install(cache):
    inputs = [*sorted(_LOCKS.iterdir()), _REQUIREMENTS, Path(__file__)]
    folder = cache / "wine" / hashlib.sha256(b"".join(map(Path.read_bytes, inputs))).hexdigest()[:16]
    with created_once(folder) as partial:
        if partial:
            _unpack_wine(partial / "rootfs")
            with tempfile.TemporaryDirectory(dir=partial) as scratch:
                _unpack_python(on_drive(partial / "prefix", PYTHON).parent, Path(scratch))
                _unpack_tools(partial / "prefix", Path(scratch))
            with start_wine(partial / "rootfs", partial / "prefix") as wine:
                _make_runtime(wine)
    return folder


@contextlib.contextmanager
def fresh_wine(cache, prefix):
    """Yields Wine with a drive of its own, on which the installed programs are shown."""
    installed = _install(cache)
    shared = {name: on_drive(installed / "prefix", name) for name in _SHARED}
    shutil.copytree(
        installed / "prefix",
        prefix,
        symlinks=True,
        ignore=lambda folder, names: names if Path(folder) in shared.values() else [],
    )
    with start_wine(installed / "rootfs", prefix, shared) as wine:
        yield wine
