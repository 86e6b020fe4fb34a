"""Works out a project's declaration: first from its files, then from its back end, and last from a failed build."""

import re
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.host import Host
from rocm_wheels.base.known_packages import KnownPackage, known_package
from rocm_wheels.base.requests import real_name
from rocm_wheels.base.requirements import applies, project_of
from rocm_wheels.base.web import shown
from rocm_wheels.building.checks import check_torch_wheel
from rocm_wheels.cli.declaring.advice import for_the_command
from rocm_wheels.cli.declaring.answers import recall, remember
from rocm_wheels.cli.declaring.declaration import Declaration, repository
from rocm_wheels.cli.declaring.libraries import choose_libraries
from rocm_wheels.cli.declaring.locks import Locker, UnsatisfiableError, pins_of
from rocm_wheels.cli.declaring.options import Options
from rocm_wheels.cli.declaring.project import Project, read_project
from rocm_wheels.cli.declaring.rules import Rules
from rocm_wheels.cli.declaring.running import BuildError
from rocm_wheels.cli.declaring.sources import Source
from rocm_wheels.cli.declaring.torch import FROM_SOURCE, WAYS_TO_NAME, find_torch
from rocm_wheels.cli.declaring.workspace import TORCH_TARGET, BazelWorkspace
from rocm_wheels.recipes.pep517 import PRETENDED_VERSION
from rocm_wheels.stacks.rocm_libraries import missing_libraries
from rocm_wheels.wheel.reader import open_wheel

# The stack supplies AMD's packages, and --torch supplies torch. PyPI has other things under these names.
_NEVER_LOCKED = ("rocm", "torch")
_ASK_GIT = ("hatch-vcs", "setuptools-scm")
_MAX_QUESTIONS = 5
_WAYS_TO_BUILD = (
    "Only wheels are locked, from pip's indexes and the folders in PIP_FIND_LINKS. "
    "Try another --python, or replace a requirement with --build-requires."
)


@dataclass(frozen=True)
class Learned:
    """What only running the project's build could tell."""

    # The source that the back end was last asked about.
    asked_of: str = ""
    build_requires: Sequence[str] = ()
    requires: Sequence[str] | None = None
    libraries: Sequence[str] = ()
    # Requirements that could not be locked, and that the import check passed without.
    dispensable: Sequence[str] = ()


class Settler:
    def __init__(
        self,
        source: Source,
        options: Options,
        rules: Rules,
        host: Host,
        workspace: BazelWorkspace,
        *,
        libraries_lock: Path | None = None,
    ) -> None:
        """`libraries_lock` is given for a repository, whose locks are made anew and serve later Pythons too."""
        for_keeps = libraries_lock is not None
        self._source, self._options, self._host, self._workspace = source, options, host, workspace
        question = ("project", source.sha256, source.file_name, rules.folder)
        self.project = recall(Project, question, host) or remember(read_project(source, host), question, host)
        _check_python(self.project, options.python)
        self._known = _settings_for(self.project, source)
        if (self._known.needs_torch or self.project.imports_torch) and not (options.torch or options.torch_index):
            raise self._needs_torch()
        self.torch = find_torch(options, host)
        # Only Bazel knows another stack's ROCm, and its first step then makes this check.
        if self.torch and not any(":stack" in flag for flag in options.bazel_flags):
            placed = workspace.place(self.project.name, self.torch.file, self.torch.file_name)
            check_torch_wheel(placed, rules.default_rocm())
        self._libraries = choose_libraries(options.libraries, host, libraries_lock)
        shipped = rules.folder / self._known.folder / "requirements.txt"
        self._locker = Locker(
            host,
            options.python,
            is_universal=for_keeps and not self.torch,
            occasion=time.time() if for_keeps else 0,
            excluded=sorted({*_NEVER_LOCKED, *self._known.unused_requires, self.project.name}),
            constraints=rules.torch_requirements() if options.torch == FROM_SOURCE else "",
            preferences=shipped.read_text(encoding="utf-8") if shipped.exists() else "",
            place=self.torch.place if self.torch else None,
        )
        self._memory = ("learned", source.folder or source.sha256, replace(options, spec="", bazel_flags=()))
        self._learned = (None if for_keeps else recall(Learned, self._memory, host)) or Learned()
        is_same = self._learned.asked_of == source.sha256
        self._left_out = set(self._learned.dispensable if is_same else ())

    def ask_back_end(self) -> None:
        """Asks again after each answer that adds something, since a back end may then tell more."""
        if self._learned.asked_of == self._source.sha256:
            return
        # Start from the last answers, whose locks need no network, unless they are what the edit corrected.
        try:
            self.declaration()
        except UserError:
            self._learned = Learned()
        for _ in range(_MAX_QUESTIONS):
            try:
                asked = self._workspace.ask(self._in_workspace(), metadata=self.project.requires is None)
            except BuildError as error:
                self._add_libraries_or_raise(error)
                continue
            is_settled = list(asked.build) == list(self._learned.build_requires) or asked.run is not None
            self._learned = replace(self._learned, build_requires=asked.build, requires=asked.run)
            if is_settled or self.project.requires is not None:
                break
        self._learn(asked_of=self._source.sha256)

    def build(self) -> tuple[Path, list[str]]:
        """Returns the wheel, and what its steps reported. Each retry has learned something new, so they end."""
        while True:
            declaration = self._in_workspace()
            try:
                built = self._workspace.build(declaration)
            except BuildError as error:
                if "the import check of" not in str(error) or not self._learn_requirements(declaration):
                    self._add_libraries_or_raise(error)
            else:
                self._learn(dispensable=sorted(self._left_out))
                return built

    def declaration(self) -> Declaration:
        """The source and a prebuilt torch are left to the caller, since they depend on where the target is."""
        name, options, known = self.project.name, self._options, self._known
        for_build, to_run = self._requirements()
        has_torch = bool(self.torch or options.torch)
        if not has_torch and any(
            project_of(it) == "torch" and applies(Requirement(it), options.python) for it in [*for_build, *to_run]
        ):
            raise self._needs_torch()
        of_torch = self.torch.requires(options.python) if self.torch else []
        run = self._lock_for_running([*to_run, *of_torch])
        try:
            build = self._locker.preferring(run).lock([*for_build, *of_torch], f"the build requirements of {name}")
        except UnsatisfiableError as error:
            raise UserError(f"{error}\n{_WAYS_TO_BUILD}") from error
        # `deps` are installed for the build too, and one environment cannot hold two versions of a package.
        agree = all(pins_of(run).get(it, version) == version for it, version in pins_of(build).items())
        attributes: dict[str, Any] = known.wheel_attributes()
        lists = {
            "build_deps": [f"@{repository(name, 'build')}"] * bool(build),
            "deps" if agree else "import_deps": [f"@{repository(name, 'run')}"] * bool(run),
            "layers": [*self._libraries.layers, *self._learned.libraries, *self._estimated_layers()],
            "requires": ["torch"] * (has_torch and "torch" not in map(project_of, to_run)),
        }
        if options.torch == FROM_SOURCE:
            lists["deps"] = [*lists.get("deps", []), TORCH_TARGET]
        for key, values in lists.items():
            attributes[key] = sorted({*attributes.get(key, []), *values})
        # Without FORCE_CUDA, many extensions look for a GPU, and then build for the CPU alone.
        env = {"FORCE_CUDA": "1"} if has_torch and not known.version else {}
        if not self.project.is_sdist and {*map(project_of, for_build)} & {*_ASK_GIT}:
            env[PRETENDED_VERSION] = self._source.described or "0+unversioned"
        attributes["env"] = {**env, **attributes.get("env", {}), **options.env}
        attributes["config_settings"] = {**attributes.get("config_settings", {}), **options.config_settings}
        locks = {use: text for use, text in {"build": build, "run": run}.items() if text}
        return Declaration(
            name,
            {key: it for key, it in attributes.items() if it or key in known.attributes},
            locks,
            self._libraries.lock,
        )

    def _estimated_layers(self) -> Sequence[str]:
        # torch's headers include those of most libraries. The torch from source brings them itself.
        if self.torch or self._options.torch:
            return ["math"] if self.torch else []
        return [] if self._known.version else self.project.libraries

    def _in_workspace(self) -> Declaration:
        declaration, name = self.declaration(), self.project.name
        attributes = dict(declaration.attributes)
        attributes["archive"] = self._workspace.place(
            name, self._source.archive(self._host), self._source.file_name
        ).name
        if self.torch:
            attributes["deps"] = [
                *attributes.get("deps", []),
                self._workspace.place(name, self.torch.file, self.torch.file_name).name,
            ]
        return replace(declaration, attributes=attributes)

    def _requirements(self) -> tuple[list[str], list[str]]:
        """Returns what the build requires, and what the wheel does. A later source replaces a project's own word."""
        for_build = [*self.project.build_requires, *self._learned.build_requires]
        for replacements in (self._known.build_requires, self._options.build_requires):
            names = set(map(project_of, replacements))
            for_build = [*(it for it in for_build if project_of(it) not in names), *replacements]
        to_run = self._learned.requires if self.project.requires is None else self.project.requires
        return for_build, [*filter(_is_always_needed, to_run or ()), *self._known.import_requires]

    def _lock_for_running(self, requirements: Sequence[str]) -> str:
        """Leaves out what has no wheel. The import check then tells whether the package needs it to be imported."""
        subject = f"the requirements of {self.project.name}"
        try:
            return self._locker.lock((it for it in requirements if it not in self._left_out), subject)
        except UnsatisfiableError as error:
            if not (lacking := [it for it in requirements if it not in self._left_out and not self._has_wheels(it)]):
                raise UserError(
                    f"{error}\nNobody could install that wheel. Try another --python or release."
                ) from error
        print(
            f"note: the import check goes without {shown(', '.join(lacking))}: no index has the wheels.",
            file=sys.stderr,
        )
        self._left_out.update(lacking)
        return self._lock_for_running(requirements)

    def _has_wheels(self, requirement: str) -> bool:
        try:
            self._locker.lock([requirement], project_of(requirement))
        except UnsatisfiableError:
            return False
        return True

    def _learn_requirements(self, declaration: Declaration) -> bool:
        """Reads them from the built wheel, for a back end that could not tell before. Returns whether any is new."""
        file = self._workspace.unchecked_wheel(declaration)
        with open_wheel(file, real_name(file)) as wheel:
            requires = [str(it) for it in wheel.read_metadata().requirements_for(self._options.python)]
        if self.project.requires is not None or self._learned.requires is not None or not requires:
            return False
        self._learn(requires=requires)
        return True

    def _add_libraries_or_raise(self, error: BuildError) -> None:
        present = self.declaration().attributes.get("layers", [])
        if not (new := [name for name in missing_libraries(str(error)) if name not in present]):
            if "No module named 'torch'" in str(error) and not (self.torch or self._options.torch):
                raise self._needs_torch() from error
            raise UserError(for_the_command(str(error))) from error
        print(f"{self.project.name} needs {', '.join(new)}. Adding that, and trying again.", file=sys.stderr)
        self._learn(libraries=[*self._learned.libraries, *new])

    def _learn(self, **changes: Any) -> None:
        self._learned = remember(replace(self._learned, **changes), self._memory, self._host)

    def _needs_torch(self) -> UserError:
        return UserError(f"{self.project.name} needs torch, and none is named. {WAYS_TO_NAME}")


def _is_always_needed(text: str) -> bool:
    return not re.search(r"\bextra\b", str(Requirement(text).marker or ""))


def _check_python(project: Project, python: str) -> None:
    try:
        allowed = SpecifierSet(project.requires_python)
    except InvalidSpecifier:
        return  # Its back end will say what is wrong.
    if not any(allowed.contains(f"{python.removesuffix('t')}.{patch}") for patch in (0, 99)):
        raise UserError(f"{project.name} requires Python {allowed}, and not {python}. Pass another --python.")


def _settings_for(project: Project, source: Source) -> KnownPackage:
    """Returns the project's entry of the known packages, or an empty one."""
    if not (known := known_package(project.name)):
        return KnownPackage(project.name, version="", sha256="")
    if known.sha256 == source.sha256:
        return known
    print(f"note: using the settings of {known.name} {known.version}, without its patches.", file=sys.stderr)
    attributes = {name: value for name, value in known.attributes.items() if name != "gpu_libraries"}
    return replace(known, patches=(), attributes=attributes)
