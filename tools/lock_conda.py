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
from rocm_wheels.stacks.locking.conda import Package, solve

FOLDER = Path(__file__).parents[1] / "third_party/conda"
FORMAT = 1
# The channel's index gives only a package's compressed size, and the disk check needs no more than an estimate.
_EXPANSION = 6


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


def _entry(package: Package, kind: str) -> dict[str, object]:
    return {
        "name": package.name,
        "version": package.version,
        "kind": kind,
        "path": package.path,
        "sha256": package.sha256,
        "unpacked_kib": package.size * _EXPANSION >> 10,
    }


def _locked(layer: Layer, skip: Sequence[str]) -> list[dict[str, object]]:
    named = {spec.split()[0] for spec in layer.packages}
    # A wheel's users may have nothing newer than the oldest baseline. A sysroot is only linked against.
    glibc = "99" if layer.kind == "conda-baseline" else "2.28"
    return [
        _entry(package, layer.kind)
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
