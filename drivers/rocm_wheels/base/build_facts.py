"""What a build says of itself, for the provenance of its wheel. It lies beside the built wheel."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

# The name of the feature that marks a wheel as not for release.
DEVELOPMENT_MODE = "development mode"
SWITCH_STATES = dict.fromkeys(("1", "ON", "TRUE", "YES"), True) | dict.fromkeys(("0", "OFF", "FALSE", "NO"), False)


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


def without_values(environment: Mapping[str, str], own: Collection[str]) -> dict[str, str]:
    """The user's `own` variables may hold secrets, so only a switch such as ON keeps its value."""
    return {
        name: "(not recorded)" if name in own and value.upper() not in SWITCH_STATES else value
        for name, value in environment.items()
    }


def facts_file(built: Path) -> Path:
    return built.with_suffix(".json")
