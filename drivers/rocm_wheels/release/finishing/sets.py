"""Checks that wheels can be installed together."""

from collections.abc import Mapping
from pathlib import Path

from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from rocm_wheels.wheel.metadata import Metadata, name_and_version
from rocm_wheels.wheel.reader import open_wheel


def unmet_pins(metadata: Metadata, versions: Mapping[NormalizedName, Version], python: str) -> list[str]:
    """Returns a sentence for each requirement of a wheel that one of these versions fails."""
    faults = []
    for requirement in metadata.requirements_for(python):
        version = versions.get(canonicalize_name(requirement.name))
        if version and not requirement.specifier.contains(version, prereleases=True):
            faults.append(f"{metadata.file_name} requires {requirement}, and {requirement.name} is {version}.")
    return faults


def conflicts(wheels: Mapping[str, Path], python: str) -> list[str]:
    """Returns the unmet pins among wheels, which are given by their real names."""
    versions = dict(map(name_and_version, wheels))
    faults = []
    for name, path in wheels.items():
        with open_wheel(path, name) as wheel:
            faults += unmet_pins(wheel.read_metadata(), versions, python)
    return faults
