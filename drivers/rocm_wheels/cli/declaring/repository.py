"""Plans what `init` and `add` write into a user's repository, and writes all of it or nothing."""

import contextlib
import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import remove_tree
from rocm_wheels.base.records import read_user_text
from rocm_wheels.cli.declaring.folders import ask_git

_DEPENDENCY = re.compile(r"""^bazel_dep\([^)]*["']rules_rocm["']""", re.M)


def text_of(file: Path) -> str:
    return read_user_text(file) if file.exists() else ""


def uses_the_rules(top: Path) -> bool:
    return bool(_DEPENDENCY.search(text_of(top / "MODULE.bazel")))


def build_file(folder: Path) -> Path:
    """Bazel would pass over a BUILD file that had a BUILD.bazel beside it."""
    has_only_plain = (folder / "BUILD").is_file() and not (folder / "BUILD.bazel").exists()
    return folder / ("BUILD" if has_only_plain else "BUILD.bazel")


@dataclass
class Changes:
    """Creates files and adds to others. It never removes what was there."""

    top: Path
    _new: dict[Path, Callable[[Path], object]] = field(default_factory=dict)
    # The whole new content of each file that grows.
    _added: dict[Path, bytes] = field(default_factory=dict)

    def create(self, path: Path, write: Callable[[Path], object]) -> None:
        if path.exists() or path.is_symlink():
            raise UserError(f"{path} exists, and is left as it is. To have it written anew, move it away first.")
        self._new[path] = write

    def create_text(self, path: Path, text: str) -> None:
        self.create(path, lambda it: it.write_bytes(text.encode()))

    def copy(self, path: Path, original: Path) -> None:
        self.create(path, lambda it: shutil.copyfile(original, it))

    def append(self, path: Path, text: str, *, gap: bool = True) -> None:
        if not path.exists():
            self.create_text(path, text)
        elif text:
            before = text_of(path)
            text = ("\n" * (not before.endswith("\n")) + "\n" * gap if before else "") + text
            content = path.read_bytes()
            self._added[path] = content + text.replace("\n", "\r\n" if b"\r\n" in content else "\n").encode()

    def extend(self, path: Path, text: str) -> None:
        """For a generated file, whose new text holds all the entries of the old."""
        if path.exists():
            self._added[path] = text.encode()
        else:
            self.create_text(path, text)

    def append_missing(self, path: Path, lines: list[str]) -> None:
        present = [line.strip() for line in text_of(path).splitlines()]
        self.append(path, "".join(f"{line}\n" for line in lines if line not in present), gap=False)

    def apply(self) -> list[str]:
        """Returns a line about each change."""
        with contextlib.ExitStack() as undo:
            for path, write in self._new.items():
                for folder in reversed([it for it in path.parents if not it.exists()]):
                    folder.mkdir()
                    undo.callback(folder.rmdir)
                undo.callback(_remove, path)
                write(path)
            for path, content in self._added.items():
                undo.callback(_replace, path, path.read_bytes())
                _replace(path, content)
            undo.pop_all()
        written = [f"Wrote {path.relative_to(self.top)}" for path in self._new]
        ignored = ask_git(self.top, "check-ignore", "--", *map(str, self._new)).splitlines() if self._new else []
        warnings = [f"warning: git ignores {path}, which a clone will need. Change .gitignore." for path in ignored]
        return [*written, *(f"Added to {path.relative_to(self.top)}" for path in self._added), *warnings]


def _remove(path: Path) -> None:
    if path.is_dir():
        remove_tree(path)
    path.unlink(missing_ok=True)


def _replace(path: Path, content: bytes) -> None:
    """Swaps the file in one step, so that a full disk or a kill cannot leave half of it. A link stays a link."""
    with tempfile.TemporaryDirectory(dir=(path := path.resolve()).parent) as scratch:
        (partial := Path(scratch, path.name)).write_bytes(content)
        shutil.copymode(path, partial)
        partial.replace(path)
