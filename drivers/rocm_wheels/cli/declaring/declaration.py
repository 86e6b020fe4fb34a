"""One project's rocm_wheel target and locks, as the files of a Bazel package."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rocm_wheels.cli.declaring.starlark import call, literal

EXTENSION = 'rocm = use_extension("@rules_rocm//rules_rocm:extensions.bzl", "rocm")\n'

_LOCK_FILES = {"build": "build-requirements.txt", "run": "requirements.txt", "torch": "torch-requirements.txt"}


@dataclass(frozen=True)
class Declaration:
    name: str
    # Those of rocm_wheel, apart from the name and the source.
    attributes: Mapping[str, Any]
    # The text of each lock that names anything, by its key in _LOCK_FILES.
    locks: Mapping[str, str]
    # The text of the lock of system libraries, if any is needed. A module has only one.
    libraries: str = ""

    def lock_files(self) -> dict[str, str]:
        return {_LOCK_FILES[use]: text for use, text in self.locks.items()}

    def module_part(self, package: str, *, locks_in: str = "", source_tag: str = "") -> str:
        """Returns a file for MODULE.bazel to include. `source_tag` declares the repository of the source."""
        tags = {repository(self.name, "source"): source_tag} if source_tag else {}
        for use in self.locks:
            label = f"//{package}:{locks_in}{_LOCK_FILES[use]}"
            name = repository(self.name, use)
            tags[name] = call("rocm.python_packages", {"name": name, "requirements": label})
        names = ", ".join(map(literal, sorted(tags)))
        return "".join([EXTENSION, *tags.values(), f"use_repo(rocm, {names})\n"]) if tags else ""


def repository(project: str, use: str) -> str:
    # A repository's name must start with a letter.
    return f"{'' if project[0].isalpha() else 'py_'}{project.replace('-', '_')}_{use}"


def libraries_tag(label: str) -> str:
    # Bazel lets a file bind a name only once, and `rocm` may be taken.
    return f"system_{EXTENSION}system_rocm.libraries(lock = {literal(label)})\n"


def module_head(rules: str) -> str:
    override = call("local_path_override", {"module_name": "rules_rocm", "path": rules})
    return f'bazel_dep(name = "rules_rocm")\n{override}'
