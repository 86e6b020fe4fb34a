"""Checks that wheels can be installed together."""

import zipfile
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from rocm_wheels.finishing.metadata import Metadata, name_and_version


def unmet_pins(wheels: Sequence[Path]) -> list[str]:
    """Returns a sentence for each requirement of one wheel that another of them fails."""
    versions = dict(name_and_version(wheel.name) for wheel in wheels)
    faults = []
    for wheel in wheels:
        with zipfile.ZipFile(wheel) as archive:
            requirements = Metadata(archive, wheel.name).requirements()
        for requirement in requirements:
            version = versions.get(canonicalize_name(requirement.name))
            is_optional = "extra" in str(requirement.marker)
            if version and not is_optional and not requirement.specifier.contains(version, prereleases=True):
                faults.append(f"{wheel.name} requires {requirement}, and the set has {requirement.name} {version}.")
    return faults
