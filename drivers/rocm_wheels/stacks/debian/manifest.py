"""Reads stack.toml, the list of what a Debian stack should hold."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rocm_wheels.base.errors import UserError, did_you_mean
from rocm_wheels.base.records import from_plain, read_user_text


@dataclass(frozen=True)
class LayerSpec:
    packages: Mapping[str, Sequence[str]]
    needs: str = ""
    newest: Sequence[str] = ()
    links: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Manifest:
    architecture: str
    suites: Sequence[str]
    layers: Mapping[str, LayerSpec]
    skip: Sequence[str] = ()
    sources: Mapping[str, str] = field(default_factory=dict)
    # For a partial suite, such as experimental, the suite that has the rest of its dependencies.
    extends: Mapping[str, str] = field(default_factory=dict)


def read_manifest(path: Path) -> Manifest:
    try:
        plain = tomllib.loads(read_user_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}") from error
    manifest = from_plain(Manifest, plain, str(path))
    if not manifest.suites:
        raise UserError(f"{path}: `suites` is empty. Name at least one Debian suite.")
    if set(manifest.suites) <= manifest.extends.keys():
        raise UserError(f"{path}: every suite is in `extends`. Leave out the one that is whole by itself.")
    earlier: list[str] = []
    for name, layer in manifest.layers.items():
        if layer.needs and layer.needs not in earlier:
            raise UserError(
                f"{path}: the layer {name} needs {layer.needs!r}, which is not declared above it. "
                + did_you_mean(layer.needs, earlier)
            )
        earlier.append(name)
    used = [suite for layer in manifest.layers.values() for suite in layer.packages]
    for suite in [*used, *manifest.sources.values(), *manifest.extends, *manifest.extends.values()]:
        if suite not in manifest.suites:
            raise UserError(f"{path}: {suite!r} is not in `suites`. {did_you_mean(suite, manifest.suites)}")
    return manifest
