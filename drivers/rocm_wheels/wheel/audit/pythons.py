"""Works out on which Pythons a wheel runs, and checks its tags against its extensions."""

import functools
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag

from rocm_wheels.wheel.audit.binaries import Linkage
from rocm_wheels.wheel.audit.findings import Code, Finding, listed
from rocm_wheels.wheel.audit.loading import native_binaries
from rocm_wheels.wheel.audit.members import LIBRARY_NAME
from rocm_wheels.wheel.audit.wheel import ScannedWheel
from rocm_wheels.wheel.supplied import is_rocm_library, is_system_library, is_torch_library

# This minor version stands for all future Pythons.
_LAST_MINOR = 40
_INTERPRETER = re.compile(r"(cp|py)3(\d{0,2})")
_OWN_ABI = re.compile(r"cp3(\d{1,2})(t?)[dmu]*")
_EXTENSION = re.compile(r"\.(?:cpython-|cp)3(\d{1,2})(t?)[a-z]*-[\w-]+\.(?:so|pyd)$")
_PYTHONS_DLL = re.compile(r"python3(\d{1,2})(t?)\.dll", re.I)
_REBUILD = "Build it with Py_LIMITED_API set to the tag's Python, or correct the tag."


class Python(NamedTuple):
    minor: int
    is_free_threaded: bool = False

    @property
    def name(self) -> str:
        return f"3.{self.minor}{'t' * self.is_free_threaded}"

    @property
    def abi(self) -> str:
        return f"cp{self.name.replace('.', '')}"


_EVERY_PYTHON = frozenset(
    [*map(Python, range(_LAST_MINOR + 1)), *(Python(minor, True) for minor in range(13, _LAST_MINOR + 1))]
)


@dataclass(frozen=True)
class PythonFit:
    # None for another implementation than CPython 3.
    pythons: Collection[Python] | None
    findings: list[Finding]


@functools.cache
def admitted_by(tag: Tag) -> frozenset[Python]:
    """Returns the CPythons on which installers take a tag."""
    if not (interpreter := _INTERPRETER.fullmatch(tag.interpreter)):
        return frozenset()
    minor, is_cpython = int(interpreter[2] or 0), interpreter[1] == "cp"
    if tag.abi == "none":
        return frozenset(it for it in _EVERY_PYTHON if (it.minor == minor if is_cpython else it.minor >= minor))
    if is_cpython and tag.abi in ("abi3", "abi3t") and minor >= 2 and tag.platform != "any":
        return frozenset(it for it in _EVERY_PYTHON if it.minor >= minor and it.is_free_threaded == (tag.abi != "abi3"))
    own = _OWN_ABI.fullmatch(tag.abi)
    is_taken = own and is_cpython and int(own[1]) == minor and tag.platform != "any"
    return frozenset([Python(minor, bool(own[2]))] if own and is_taken else [])


def admitted(tags: Iterable[Tag], requires_python: str) -> frozenset[Python]:
    pythons = frozenset[Python]().union(*map(admitted_by, tags))
    return pythons & _allowed_by(requires_python)


@functools.cache
def _allowed_by(requires_python: str) -> frozenset[Python]:
    try:
        wanted = SpecifierSet(requires_python[:1024])
        patches = {"0", "99", *re.findall(r"3\.\d+\.(\d{1,3})", requires_python[:1024])}
        return frozenset(it for it in _EVERY_PYTHON if any(f"3.{it.minor}.{patch}" in wanted for patch in patches))
    except (InvalidSpecifier, ValueError):
        # pip ignores an invalid Requires-Python.
        return _EVERY_PYTHON


def pythons_text(pythons: Collection[Python]) -> str:
    """Such as "3.10 and later", or "3.11, 3.13, 3.14t"."""
    usual = sorted(it for it in pythons if not it.is_free_threaded)
    free = sorted(it for it in pythons if it.is_free_threaded)
    # Free-threaded builds get no mention where they follow the others.
    follow = len(usual) > 1 and [it.minor for it in free] == [it.minor for it in usual if it.minor >= 13]
    return ", ".join([*_runs(usual), *_runs([] if follow else free)])


def _runs(pythons: list[Python]) -> Iterator[str]:
    runs: list[list[Python]] = []
    for python in pythons:
        if runs and runs[-1][-1].minor == python.minor - 1:
            runs[-1].append(python)
        else:
            runs.append([python])
    for run in runs:
        if run[-1].minor == _LAST_MINOR:
            yield f"{run[0].name} and later" if run[0].minor else "any"
        else:
            yield from [f"{run[0].name} to {run[-1].name}"] if len(run) > 2 else (it.name for it in run)


def fit_pythons(wheel: ScannedWheel) -> PythonFit:
    tags = wheel.info.tags
    requires_python = wheel.info.requires_python
    if not any(tag.interpreter.startswith(("cp3", "py3")) for tag in tags):
        return PythonFit(None, [])
    if not admitted(tags, ""):
        message = f"No Python takes its tags, {listed(sorted(map(str, tags)))}. Correct the project's build."
        return PythonFit((), [Finding(Code.PLATFORM_TAG, message)])
    if not (promised := admitted(tags, requires_python)):
        message = (
            f"Its tags are for Python {pythons_text(admitted(tags, ''))}, which its Requires-Python, "
            f"{requires_python!r:.200}, rules out. Correct one of the two."
        )
        return PythonFit((), [Finding(Code.METADATA, message)])
    if any(_built_for(*binary) for binary in wheel.linkages.items()):
        # A tag with no ABI installs on free-threaded Pythons too, but does not promise extensions for them.
        promised = admitted((tag for tag in tags if tag.abi != "none"), requires_python) or frozenset(
            it for it in promised if not it.is_free_threaded
        )
    limits = list(_check_names(wheel, promised))
    if is_abi3(tags):
        limits += _check_symbols(native_binaries(wheel), promised)
    pythons = promised.intersection(*(served for _, _, served in limits if served is not None))
    findings = [
        Finding(Code.PLATFORM_TAG, message, member, is_fault=served is not None, is_fatal=not served or not pythons)
        for message, member, served in limits
    ]
    return PythonFit(pythons, findings)


def is_abi3(tags: Iterable[Tag]) -> bool:
    return any(tag.abi.startswith("abi3") for tag in tags)


# A message, its member, and the Pythons that the wheel still runs on. None makes the finding only a note.
_Limit = tuple[str, str, frozenset[Python] | None]


def _built_for(member: str, linkage: Linkage) -> Python | None:
    dlls = map(_PYTHONS_DLL.fullmatch, linkage.needed if member.lower().endswith(".pyd") else ())
    match = next(filter(None, dlls), None) or _EXTENSION.search(member)
    return Python(int(match[1]), bool(match[2])) if match else None


def _module(member: str) -> str:
    folder, name = posixpath.split(member)
    return posixpath.join(folder, name.partition(".")[0])


def _check_names(wheel: ScannedWheel, promised: frozenset[Python]) -> Iterator[_Limit]:
    """Python imports only the extensions that have its own suffix, or one for all Pythons."""
    built_for = {member: _built_for(member, it) for member, it in wheel.linkages.items() if LIBRARY_NAME.search(member)}
    served: dict[str, set[Python]] = {}
    for member, python in built_for.items():
        served.setdefault(_module(member), set()).update([python] if python else promised)
    found: dict[tuple[Python, frozenset[Python] | None], list[str]] = {}
    for member, python in built_for.items():
        if python and not promised <= served[_module(member)]:
            found.setdefault((python, promised & served[_module(member)]), []).append(member)
        elif python and python not in promised:
            found.setdefault((python, None), []).append(member)
    says = listed(
        sorted({it.abi if it.abi.startswith("cp") else f"{it.interpreter}-{it.abi}" for it in wheel.info.tags})
    )
    for (python, left), members in found.items():
        are = f"{listed(members, 3)} {'is' if len(members) == 1 else 'are'}"
        way_out = f" {_REBUILD}" if left is not None and is_abi3(wheel.info.tags) else ""
        yield f"Its tag says {says}, and {are} for {python.abi}.{way_out}", members[0], left


@functools.cache
def stable_symbols() -> dict[str, int]:
    """Returns the minor version of Python with which each symbol joined the stable ABI."""
    lines = Path(__file__).with_name("stable_abi.txt").read_text(encoding="ascii").splitlines()
    return {name: int(version[2:]) for version, name in (line.split() for line in lines if not line.startswith("#"))}


def _check_symbols(binaries: Mapping[str, Linkage], promised: frozenset[Python]) -> Iterator[_Limit]:
    table = stable_symbols()
    oldest = min(promised)
    own = {name for linkage in binaries.values() for name in linkage.python_exports}
    held = {posixpath.basename(member) for member in binaries} | {it.soname for it in binaries.values()}
    for member, linkage in binaries.items():
        if not LIBRARY_NAME.search(member) or _built_for(member, linkage):
            continue
        imports = sorted(set(linkage.python_imports) - own)
        if newer := {name: table[name] for name in imports if table.get(name, 0) > oldest.minor}:
            minor = max(newer.values())
            names = listed(sorted(newer, key=lambda name: -newer[name]), 3)
            message = f"Its tag says abi3 from Python {oldest.name} on, and {member} needs 3.{minor}, for {names}."
            yield f"{message} {_REBUILD}", member, frozenset(it for it in promised if it.minor >= minor)
        if unstable := [name for name in imports if name not in table]:
            message = f"Its tag says abi3, and {member} needs {listed(unstable, 3)}, which the stable ABI lacks."
            # It may be no fault: the symbol could come from another wheel's library, or be stable in a later Python.
            is_certain = oldest.minor <= max(table.values()) and all(
                it in held or is_system_library(it) or is_rocm_library(it) or is_torch_library(it)
                for it in linkage.needed
            )
            yield f"{message} {_REBUILD}", member, promised if is_certain else None
