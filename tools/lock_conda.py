"""Writes third_party/conda/lock.json from the packages.toml beside it."""

import fnmatch
import sys
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rocm_wheels.base.errors import report_failures
from rocm_wheels.base.records import from_plain, read_user_text
from rocm_wheels.stacks.lock_file import one_line_per_file, write_lock
from rocm_wheels.stacks.locking.conda import OLDEST_GLIBC, solve

FOLDER = Path(__file__).parents[1] / "third_party/conda"
FORMAT = 1


@dataclass(frozen=True)
class Layer:
    kind: str
    packages: Sequence[str]
    with_dependencies: bool = False
    # Further packages that these must suit, and that the layer does not hold.
    beside: Sequence[str] = ()


@dataclass(frozen=True)
class Manifest:
    skip: Sequence[str]
    layers: Mapping[str, Layer]


def _locked(layer: Layer, skip: Sequence[str]) -> list[dict[str, object]]:
    named = {spec.split()[0] for spec in layer.packages}
    # A sysroot is only linked against, so it need not run on an old system.
    glibc = "99" if layer.kind == "conda-baseline" else OLDEST_GLIBC
    return [
        package.lock_entry(layer.kind)
        for package in solve([*layer.packages, *layer.beside], glibc=glibc)
        if package.name in named
        or (layer.with_dependencies and not any(fnmatch.fnmatchcase(package.name, pattern) for pattern in skip))
    ]


def main() -> None:
    file = FOLDER / "packages.toml"
    manifest = from_plain(Manifest, tomllib.loads(read_user_text(file)), str(file))
    layers = {name: _locked(layer, manifest.skip) for name, layer in manifest.layers.items()}
    write_lock(FOLDER / "lock.json", one_line_per_file({"format": FORMAT, "layers": layers}))


if __name__ == "__main__":
    sys.exit(report_failures(main))
