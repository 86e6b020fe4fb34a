"""What a build says of itself, for the provenance of its wheel. It lies beside the built wheel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Feature:
    name: str
    enabled: bool
    reason: str = ""
    # Empty where it is the same for every GPU target.
    target: str = ""


@dataclass(frozen=True)
class BuildFacts:
    """Nothing here may follow the machine, the time or the job count."""

    environment: Mapping[str, str] = field(default_factory=dict)
    # The back end's settings, or another build system's options.
    settings: Mapping[str, str] = field(default_factory=dict)
    features: Sequence[Feature] = ()
    # The names of the wheels and archives that the build was given.
    inputs: Sequence[str] = ()
    # Members without which the wheel is broken.
    required_members: Sequence[str] = ()


def facts_file(built: Path) -> Path:
    return built.with_suffix(".json")
