"""Unpacks conda packages to their places in the build environment, without running any of their code.

A conda installer is not used, since it installs a whole environment into one real folder. The store needs each package
by itself, relocated to the path that it will have inside the sandbox.
"""

import json
import re
import shutil
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import zstandard

from rocm_wheels.base.errors import UserError
from rocm_wheels.sandbox import layout


@dataclass(frozen=True)
class _Kind:
    prefix: str
    # Matches the members that are left out.
    unwanted: str


# The kind of a library that `layers` names. Unlike a "conda-library", it replaces nothing that Debian's programs load.
SYSTEM_LIBRARY = "conda-system-library"

# Leave out GCC's basic libraries: every Linux has them, and Debian's programs must keep using Debian's.
_LIBRARY = _Kind(layout.LOCAL, r"bin/|share/(doc|info|man)/|lib/lib(atomic|gcc_s|itm)\.")
KINDS = {
    # Keep only what a compiler and a linker read, and the loader, which can show how an old system would behave.
    "conda-baseline": _Kind(
        layout.BASELINE, r"(bin|share)/|.*/sysroot/.*(/locale|usr/share|usr/s?bin)/|lib/lib\w+san\."
    ),
    "conda-build-tool": _Kind(layout.BUILD_TOOLS, r"(?!site-packages/)"),
    "conda-library": _LIBRARY,
    SYSTEM_LIBRARY: _LIBRARY,
    # Extensions are built with Python's `include` and `lib` on their search paths, so keep other libraries out.
    "conda-python": _Kind(
        layout.WHEEL_PYTHON,
        r"(bin|include)/(?!python)|lib/(cmake/|pkgconfig/(?!python)|[^/]+\.a$|lib(?!python|tcl|tk)[^/]+\.so$)"
        r"|(compiler_compat|man|share/(doc|info|man|terminfo|python_compiler_compat))/|lib/terminfo",
    ),
}

_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zstandard.ZstdError, EOFError)


def unpack_conda_package(kind: str, file: Path, folder: Path) -> None:
    prefix = KINDS[kind].prefix
    top = folder / prefix.lstrip("/")
    unwanted = re.compile(KINDS[kind].unwanted)
    extract(file, top, lambda name: name.startswith(("info/licenses/", "info/paths.json")) or not unwanted.match(name))
    for entry in json.loads((top / "info/paths.json").read_bytes())["paths"]:
        if "prefix_placeholder" in entry and (path := top / entry["_path"]).is_file():
            relocate = _relocated_binary if entry["file_mode"] == "binary" else bytes.replace
            path.write_bytes(relocate(path.read_bytes(), entry["prefix_placeholder"].encode(), prefix.encode()))
    if (top / "info/licenses").is_dir():
        name = file.name.rsplit("-", 2)[0]
        shutil.copytree(top / "info/licenses", top / layout.LICENCES / name, dirs_exist_ok=True)
    shutil.rmtree(top / "info")


def extract(file: Path, folder: Path, wanted: Callable[[str], bool]) -> None:
    """Takes either of conda's two formats. The package's description is among the members, in `info/`."""
    try:
        for tar in _archives(file):
            tar.extractall(folder, (member for member in tar if wanted(member.name)), filter="data")
    except _DAMAGE as error:
        raise UserError(f"cannot unpack the conda package {file.name}: {error}. Write its lock anew.") from error


def _archives(file: Path) -> Iterator[tarfile.TarFile]:
    if not zipfile.is_zipfile(file):
        with tarfile.open(file) as tar:
            yield tar
        return
    with zipfile.ZipFile(file) as outer:
        for name in (name for name in outer.namelist() if name.endswith(".tar.zst")):
            with tarfile.open(fileobj=zstandard.ZstdDecompressor().stream_reader(outer.open(name)), mode="r|") as tar:
                yield tar


def _relocated_binary(content: bytes, placeholder: bytes, prefix: bytes) -> bytes:
    """Replaces the prefix in each C string, and pads the string with zeros so that no address moves."""
    strings = re.compile(re.escape(placeholder) + rb"[^\0]*")
    return strings.sub(lambda found: found[0].replace(placeholder, prefix).ljust(len(found[0]), b"\0"), content)
