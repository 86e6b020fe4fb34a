"""Chooses which files of a configured build tree are sent to the shards.

Every shard gets all the headers but only its own sources, so that an edit reruns few shards. The build system's own
files are left out, because they name the GPU list.

Leaving out a needed file costs only time, since the final build checks each cache entry against its own tree. Any other
file that could be included is replaced by one with an #error. A pass that needs it then stops early, and one that does
not still sees the same folders as the final build will.
"""

import contextlib
import io
import os
import re
import tarfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

import zstandard

from rocm_wheels.compiling.launcher.arguments import with_previous
from rocm_wheels.compiling.toolchain import resolve
from rocm_wheels.sandbox import layout
from rocm_wheels.sandbox.bubblewrap import Sandbox

_HEADER = re.compile(r"\.(h|hh|hpp|hxx|h\+\+|cuh|def|inc|inl|ipp|tcc|tpp|bc)$", re.I)
_SOURCE = r"\.(?:c|cc|cpp|cxx|cu|hip|s|S)"
# The C++ library's headers have no suffix.
_INCLUDABLE = re.compile(rf"{_SOURCE}$|/[^./]+$")
_INCLUDED = re.compile(rb'(?:include(?:_next)?|embed|incbin)[ \t(\\]*["<]([^">\\\n]+)')
_QUOTED_SOURCE = re.compile(rf'define[ \t]+\w+[ \t]+["<]([^">\n]+{_SOURCE})[">]'.encode())
_PATH_OPTION = re.compile(r"^-(I|B|isystem|iquote|idirafter|include|imacros)")
_NAME_OUTPUTS = ("-o", "-MF", "-MT", "-MQ")
_UNSTEADY_FOLDER = re.compile(r"gfx|^CMakeFiles$|^\.?tmp")
_LEFT_OUT = b"#error this file was left out of the shard\n"
# Only a folder with this many headers may be left out. A smaller one costs little, and a macro may name it.
_MANY_HEADERS = 1000


def list_files(work: Path, skipped: Sequence[str] = ()) -> set[str]:
    """Returns the paths in `work` of its files and links, less those in the top folders `skipped`."""
    names = set()
    ahead = [""]
    while ahead:
        with os.scandir(work / (folder := ahead.pop())) as entries:
            for entry in entries:
                if entry.is_symlink() or entry.is_file():
                    names.add(folder + entry.name)
                elif entry.is_dir() and folder + entry.name not in skipped:
                    ahead.append(f"{folder}{entry.name}/")
    return names


def list_folders(work: Path, skipped: Sequence[str]) -> set[str]:
    """Returns the folders in `work` that a search for headers may pass, less those in the top folders `skipped`.

    A compile's shortcut depends on which folders exist. If a shard lacked one, the build step would preprocess the file
    again. Folders whose names may vary with the GPU list or the run are left out all the same.
    """
    names: set[str] = set()
    for parent, folders, _ in os.walk(work):
        paths = {name: os.path.relpath(f"{parent}/{name}", work) for name in folders}
        folders[:] = [name for name, path in paths.items() if path not in skipped and not _UNSTEADY_FOLDER.search(name)]
        names.update(paths[name] for name in folders)
    return names


def _folders_of(name: str) -> list[str]:
    """Returns the folders above a path, the outermost first."""
    return [name[: slash.start()] for slash in re.finditer("/", name)]


class Tree:
    """Paths are relative to layout.WORK."""

    def __init__(self, sandbox: Sandbox, files: set[str]) -> None:
        self._sandbox = sandbox
        self._work = sandbox.on_host(layout.WORK).resolve()
        self._files = files
        self._links = {name for name in files if os.path.islink(f"{self._work}/{name}")}
        self._by_last_part = defaultdict(list)
        for name in files:
            self._by_last_part[name.rpartition("/")[2]].append(name)
        self._named: dict[tuple[str, str], list[str]] = {}
        self._included: dict[bytes, list[str]] = {}
        self._folders_in_directives: set[str] = set()
        self.common = self._with_included(filter(_HEADER.search, files), set()) | self._links

    def common_in_reach(self, original: Iterable[str]) -> set[str]:
        """Returns `common` without the large generated folders that no flag or #include names.

        An installed copy of the headers is such a folder. Call `needed_by` for every compile first.
        """
        named = [name for names in self._named.values() for name in names]
        named += [name for link in self._links for name in self._resolved(f"{layout.WORK}/{link}")]
        entered = {folder for name in (*original, *named) for folder in _folders_of(f"{name}/")}
        sizes = Counter(folder for name in self.common for folder in _folders_of(name))
        unused = {folder for folder, size in sizes.items() if size >= _MANY_HEADERS}
        unused -= entered | self._folders_in_directives
        return {name for name in self.common if unused.isdisjoint(_folders_of(name))}

    def stand_ins(self, original: Iterable[str]) -> dict[str, bytes]:
        """Returns #error stubs for the source files. Generated files get none, as they vary with the GPU list."""
        return {name: _LEFT_OUT for name in original if _INCLUDABLE.search(name) and name not in self.common}

    def needed_by(self, folder: str, arguments: list[str]) -> set[str]:
        """Returns the files and folders that a compile needs beyond `common`."""
        words = [
            _PATH_OPTION.sub("", word).strip('"')
            for before, argument in with_previous(arguments)
            if before not in _NAME_OUTPUTS
            for word in (argument, *re.split("[=,]", argument))
        ]
        named = {name for word in words if not word.startswith("-") for name in self._named_by(folder, word)}
        return (named - self._files) | self._with_included(named & self._files, self.common)

    def size(self, names: Iterable[str]) -> int:
        return sum((self._work / name).lstat().st_size for name in names if name in self._files)

    def pack(self, names: Iterable[str], written: Mapping[str, bytes], output: Path) -> None:
        """Writes a reproducible archive of `names`, and of the further files whose content `written` gives."""
        with zstandard.open(output, "wb") as file, tarfile.open(fileobj=file, mode="w|") as tar:
            for name in sorted({*names, *written}):
                member, content = tarfile.TarInfo(name), b""
                member.mtime = layout.FIXED_TIME
                if name in written:
                    content = written[name]
                elif name in self._links:
                    member.type, member.linkname = tarfile.SYMTYPE, os.readlink(self._work / name)
                elif name in self._files:
                    content = (self._work / name).read_bytes()
                else:
                    member.type, member.mode = tarfile.DIRTYPE, 0o755
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))

    def _named_by(self, folder: str, word: str) -> list[str]:
        """A path such as a/../b needs the folder a too."""
        if (folder, word) not in self._named:
            path = PurePosixPath(folder, word)
            steps = [path, *(parent.parent for parent in (path, *path.parents) if parent.name == "..")]
            self._named[folder, word] = [name for step in steps for name in self._resolved(str(step))]
        return self._named[folder, word]

    def _resolved(self, inside: str) -> list[str]:
        # Most of a command's words are no paths, and some are too long for one.
        with contextlib.suppress(OSError):
            path = resolve(self._sandbox, inside).resolve()
            if self._work in path.parents and (
                (name := str(path.relative_to(self._work))) in self._files or path.is_dir()
            ):
                return [name]
        return []

    def _with_included(self, start: Iterable[str], known: set[str]) -> set[str]:
        """Adds the files that `start` includes. It ignores -I: an #include matches every path that ends like it."""
        reached: set[str] = set()
        ahead = list(start)
        while ahead:
            if (name := ahead.pop()) in reached or name in known or name not in self._files:
                continue
            reached.add(name)
            if name in self._links:
                ahead += self._resolved(f"{layout.WORK}/{name}")
            else:
                text = (self._work / name).read_bytes()
                for ending in (*_INCLUDED.findall(text), *_QUOTED_SOURCE.findall(text)):
                    ahead += self._ending_in(ending)
        return reached

    def _ending_in(self, ending: bytes) -> list[str]:
        if ending not in self._included:
            tail = "/" + os.path.normpath(os.fsdecode(ending)).rpartition("../")[2].lstrip("/")
            namesakes = self._by_last_part.get(tail.rpartition("/")[2], [])
            found = [name for name in namesakes if f"{layout.WORK}/{name}".endswith(tail)]
            for name in found:
                self._folders_in_directives.update(_folders_of(name)[::-1][: tail.count("/") - 1])
            # Headers are in `common` in any case.
            self._included[ending] = [name for name in found if not _HEADER.search(name)]
        return self._included[ending]
