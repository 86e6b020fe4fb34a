"""Makes a Debian stack's lock from its manifest. docs/reference/locks.md describes the format."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from debian.debian_support import Version

from rocm_wheels.base.errors import UserError
from rocm_wheels.stacks.debian.archive import Index, Suite, open_suite
from rocm_wheels.stacks.debian.manifest import Manifest
from rocm_wheels.stacks.debian.resolve import Package, newest, resolve_layer
from rocm_wheels.stacks.lock_file import FORMAT, one_line_per_file

COMPILER_LAYER = "compiler"


def make_lock(manifest: Manifest, mirrors: Sequence[str], keyring: Path) -> str:
    suites = {name: open_suite(name, mirrors, keyring) for name in manifest.suites}
    packages_file = f"main/binary-{manifest.architecture}/Packages.xz"
    indexes = {name: suite.index(packages_file) for name, suite in suites.items()}
    closures: dict[str, dict[str, Package]] = {"": {}}
    layers = {}
    for name, layer in manifest.layers.items():
        added = resolve_layer(layer, closures[layer.needs], indexes, manifest)
        closures[name] = closures[layer.needs] | added
        layers[name] = {
            "needs": layer.needs,
            "links": layer.links,
            "packages": [_package_entry(package) for package in added.values()],
        }
    source_indexes = {name: suites[name].index("main/source/Sources.xz") for name in set(manifest.sources.values())}
    return one_line_per_file(
        {
            "format": FORMAT,
            "stack": "debian",
            "architecture": manifest.architecture,
            "versions": _versions(closures[COMPILER_LAYER]) if COMPILER_LAYER in closures else {},
            "snapshots": {name: suite.snapshots() for name, suite in suites.items()},
            "layers": layers,
            "sources": {
                name: _source_entries(name, suites[suite], source_indexes[suite])
                for name, suite in manifest.sources.items()
            },
        }
    )


def _package_entry(package: Package) -> dict[str, object]:
    fields = package.fields
    return {
        "name": package.name,
        "version": fields["Version"],
        "suite": package.suite,
        "path": fields["Filename"],
        "sha256": fields["SHA256"],
        "unpacked_kib": int(fields.get("Installed-Size", 0)),
    }


def _source_entries(name: str, suite: Suite, index: Index) -> list[dict[str, object]]:
    fields = newest(name, suite.name, index)
    rows = (line.split() for line in fields["Checksums-Sha256"].strip().splitlines())
    return [
        {
            "name": name,
            "version": fields["Version"],
            "suite": suite.name,
            "path": f"{fields['Directory']}/{file}",
            "sha256": sha256,
        }
        for sha256, _, file in sorted(rows, key=lambda row: ".orig." not in row[2])
        if re.search(r"\.tar\.\w+$", file)
    ]


def _versions(packages: Mapping[str, Package]) -> dict[str, str]:
    """Reads the versions that analysis needs before anything is downloaded."""
    versions = {}
    for key, name, pattern in (
        ("rocm", r"libamdhip64-dev", r"\d+\.\d+\.\d+"),
        ("llvm", r"clang-\d+", r"\d+"),
        ("python", r"python3", r"\d+\.\d+"),
    ):
        found = [package for package in packages.values() if re.fullmatch(name, package.name)]
        upstream = Version(found[0].fields["Version"]).upstream_version if len(found) == 1 else None
        if not (version := re.match(pattern, upstream or "")):
            raise UserError(
                f"the layer {COMPILER_LAYER} must hold one package named like {name}, "
                f"and holds {len(found)}. Correct the stack's manifest."
            )
        versions[key] = version[0]
    return versions
