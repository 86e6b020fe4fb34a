"""Plans what `init` and `add` write into a user's repository, and writes all of it or nothing."""

import contextlib
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.files import remove_tree
from rocm_wheels.base.records import read_user_text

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
    """Creates files and adds to the ends of others. It never replaces or removes what was there."""

    top: Path
    _new: dict[Path, Callable[[Path], object]] = field(default_factory=dict)
    _added: dict[Path, str] = field(default_factory=dict)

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
            self._added[path] = ("\n" * (not before.endswith("\n")) + "\n" * gap if before else "") + text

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
            for path, text in self._added.items():
                content = path.read_bytes()
                with path.open("ab") as file:
                    undo.callback(_truncate, path, len(content))
                    file.write(text.replace("\n", "\r\n" if b"\r\n" in content else "\n").encode())
            undo.pop_all()
        written = [f"Wrote {path.relative_to(self.top)}" for path in self._new]
        return [*written, *(f"Added to {path.relative_to(self.top)}" for path in self._added)]


def _remove(path: Path) -> None:
    if path.is_dir():
        remove_tree(path)
    path.unlink(missing_ok=True)


def _truncate(path: Path, size: int) -> None:
    with path.open("r+b") as file:
        file.truncate(size)
