"""What finishing knows of the wheels that a wheel was built against."""

import posixpath
import shutil
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.records import read_json
from rocm_wheels.release.finishing.linking import read_linking
from rocm_wheels.release.finishing.summary import Summary, summarise
from rocm_wheels.release.finishing.symbols import read_symbols
from rocm_wheels.wheel.metadata import installed_path, name_and_version
from rocm_wheels.wheel.reader import Wheel, open_wheel


@dataclass(frozen=True)
class FinishedSummary(Summary):
    # The symbols that its libraries define and that otherwise only a recent glibc or libstdc++ would supply.
    runtime_symbols: Sequence[str] = ()


def read_dependency(path: Path) -> Summary:
    """Takes a .whl file, or the summary of a wheel that these rules finished."""
    return summarise(path, path.name) if path.suffix == ".whl" else read_json(FinishedSummary, path)


def held_by_prebuilt_torch(soname: str, dependencies: Sequence[Path], scratch: Path) -> str | None:
    """Returns the path of a library that a prebuilt torch bundles, even under another file name.

    PyTorch's own wheels hold libamdhip64.so.7 as torch/lib/libamdhip64.so, and likewise the rest of ROCm and OpenMP.
    """
    names = dict.fromkeys([soname, f"{soname.partition('.so')[0]}.so"])
    for path in (it for it in dependencies if it.suffix == ".whl" and name_and_version(it.name)[0] == "torch"):
        with open_wheel(path) as wheel:
            for member in (it for name in names if (it := f"torch/lib/{name}") in wheel.members):
                linking = read_linking(_unpacked(wheel, member, scratch / "of-a-dependency"))
                if linking and soname in (linking.soname, posixpath.basename(member)):
                    return member
    return None


def defined_by_dependencies(symbols: Collection[str], dependencies: Sequence[Path], scratch: Path) -> set[str]:
    """Returns those of `symbols` that a dependency defines, unpacking as few libraries as possible.

    Pass only symbols of a recent glibc or libstdc++, since a finished wheel's summary lists no others.
    """
    missing = set(symbols)
    for path in sorted(dependencies, key=lambda it: it.suffix == ".whl"):
        exports = _exports(path, scratch / "of-a-dependency")
        while missing and (names := next(exports, None)) is not None:
            missing.difference_update(names)
    return set(symbols) - missing


def _exports(path: Path, copy: Path) -> Iterator[Collection[str]]:
    summary = read_dependency(path)
    if isinstance(summary, FinishedSummary):
        yield summary.runtime_symbols
        return
    libraries = set(summary.libraries.values())
    with open_wheel(path) as wheel:
        for member in (it for it in wheel.members if installed_path(it)[1] in libraries):
            if read_linking(_unpacked(wheel, member, copy)):
                yield read_symbols(copy, f"{member} of {path.name}").exports


def _unpacked(wheel: Wheel, member: str, copy: Path) -> Path:
    with wheel.archive.open(member) as content, copy.open("wb") as output:
        shutil.copyfileobj(content, output)
    return copy
