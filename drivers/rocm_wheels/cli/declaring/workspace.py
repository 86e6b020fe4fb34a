"""The Bazel workspace in the cache folder that `build` and `add` work in. All projects share it, and its server."""

import contextlib
import hashlib
import json
import re
import shutil
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.cache_folder import use
from rocm_wheels.base.files import locked, write_atomically
from rocm_wheels.base.host import Host
from rocm_wheels.cli.declaring.declaration import Declaration, libraries_tag, module_head
from rocm_wheels.cli.declaring.rules import Rules
from rocm_wheels.cli.declaring.running import run_bazel, running_steps
from rocm_wheels.cli.declaring.starlark import call
from rocm_wheels.recipes.requirements import ANSWER

TORCH_TARGET = "@rules_rocm//wheels:torch"

_LOADS = """\
load("@rules_rocm//rules_rocm:defs.bzl", "rocm_wheel")
load("@rules_rocm//rules_rocm/private:requirements.bzl", "asked_requirements")
"""
# The wheel is taken from bazel-bin, so no rc file may move that.
_LAST_FLAGS = ("--symlink_prefix=bazel-", "--experimental_convenience_symlinks=normal")
# The user never started this server, so it should not keep its memory for hours.
_IDLE = "--max_idle_secs=900"
_AFFECT_REQUIREMENTS = ("archive", "build_deps", "config_settings", "deps", "env", "layers", "patches")
# Bazel takes only some characters in a file's label.
_UNSAFE = re.compile(r"[^\w.+-]", re.ASCII)


@dataclass(frozen=True)
class Asked:
    build: Sequence[str]
    run: Sequence[str] | None


class BazelWorkspace:
    def __init__(self, folder: Path, rules: Rules, host: Host, flags: Sequence[str]) -> None:
        self._folder, self._rules, self._host, self._flags = folder, rules, host, flags
        self._top = folder / "module"

    def place(self, project: str, file: Path, name: str) -> Path:
        """Links a file into the project's package. The link's name is its label there."""
        link = self._package(project) / label_safe(name)
        if not link.is_symlink() or link.readlink() != file:
            link.unlink(missing_ok=True)
            link.symlink_to(file)
        return link

    def ask(self, declaration: Declaration, *, metadata: bool) -> Asked:
        attributes = {name: it for name, it in declaration.attributes.items() if name in _AFFECT_REQUIREMENTS}
        self._write(declaration, call("asked_requirements", {"name": "asked", "metadata": metadata, **attributes}))
        self._build(declaration, "asked.tar", f"Asking {declaration.name} what it requires")
        with tarfile.open(self._outputs(declaration) / "asked.tar") as tar:
            answer = tar.extractfile(f"./{ANSWER}")
            assert answer
            return Asked(**json.load(answer))

    def build(self, declaration: Declaration) -> tuple[Path, list[str]]:
        """Returns the wheel, and what its steps reported."""
        self._write(declaration, call("rocm_wheel", {"name": declaration.name, **declaration.attributes}))
        report = self._build(declaration, declaration.name, f"Building {declaration.name}")
        (wheel,) = (self._outputs(declaration) / declaration.name).glob("*.whl")
        return wheel, report

    def unchecked_wheel(self, declaration: Declaration) -> Path:
        """Returns what the project's own build left, which is there even if a later step has failed."""
        return self._outputs(declaration) / f"{declaration.name}.unaudited.zip"

    def _package(self, project: str) -> Path:
        (folder := self._top / package_of(project)).mkdir(parents=True, exist_ok=True)
        return folder

    def _outputs(self, declaration: Declaration) -> Path:
        return self._top / "bazel-bin" / package_of(declaration.name)

    def _write(self, declaration: Declaration, target: str) -> None:
        module = module_head(str(self._rules.folder)) + declaration.module_part(package_of(declaration.name))
        files = {"BUILD.bazel": _LOADS + target, **declaration.lock_files()}
        if declaration.libraries:
            files["libraries.json"] = declaration.libraries
            module += libraries_tag(f"//{package_of(declaration.name)}:libraries.json")
        _update(self._package(declaration.name), files)
        rc = (self._rules.folder / ".bazelrc").read_text(encoding="utf-8").replace("--//", "--@rules_rocm//")
        _update(self._top, {"MODULE.bazel": module, ".bazelrc": rc})
        shutil.copyfile(self._rules.folder / ".bazelversion", self._top / ".bazelversion")

    def _build(self, declaration: Declaration, target: str, activity: str) -> list[str]:
        command = [str(self._rules.folder / "bazelw"), f"--output_base={self._folder / 'bazel'}", _IDLE, "build"]
        command += [f"//{package_of(declaration.name)}:{target}", *self._flags, *_LAST_FLAGS]
        builds_torch = TORCH_TARGET in declaration.attributes.get("deps", [])
        labels = (f"//{package_of(declaration.name)}", *(("//wheels:torch", "the library ") if builds_torch else ()))
        log = self._folder / f"{declaration.name}.log"
        return run_bazel(
            command, self._top, log=log, activity=activity, steps=lambda: running_steps(self._host, labels)
        )


def label_safe(file_name: str) -> str:
    return _UNSAFE.sub("_", file_name)


def package_of(project: str) -> str:
    # Not wheels/, which the usual .gitignore of a Python project leaves out.
    return f"packages/{project}"


def _update(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        if not (folder / name).exists() or (folder / name).read_bytes() != text.encode():
            write_atomically(folder / name, text)


@contextlib.contextmanager
def open_bazel_workspace(rules: Rules, host: Host, python: str, flags: Sequence[str]) -> Iterator[BazelWorkspace]:
    folder = host.cache / "workspaces" / hashlib.sha256(bytes(rules.folder)).hexdigest()[:16]
    use(folder)
    with locked(folder.with_name(f"{folder.name}.lock")):
        # The values of --env are written here, and may be secrets.
        folder.mkdir(mode=0o700, exist_ok=True)
        yield BazelWorkspace(folder, rules, host, [f"--@rules_rocm//config:python={python}", *flags])
