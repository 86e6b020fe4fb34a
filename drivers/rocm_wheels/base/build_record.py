"""The settings and inputs of a build. They are saved beside the built wheel and go into its provenance record."""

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
class BuildRecord:
    """No field may depend on the machine, the time or the job count, or the wheel would not be reproducible."""

    environment: Mapping[str, str] = field(default_factory=dict)
    # The config settings of the PEP 517 back end, or another build system's options.
    settings: Mapping[str, str] = field(default_factory=dict)
    features: Sequence[Feature] = ()
    # The names of the wheels and archives that the build was given.
    inputs: Sequence[str] = ()
    # The files that the wheel must contain in order to work.
    required_members: Sequence[str] = ()


def without_values(environment: Mapping[str, str], own: Collection[str]) -> dict[str, str]:
    """Hides the values of the variables that the user set (`own`), which may be secrets. Switches such as ON stay."""
    return {
        name: "(not recorded)" if name in own and value.upper() not in SWITCH_STATES else value
        for name, value in environment.items()
    }


def build_record_file(built: Path) -> Path:
    return built.with_suffix(".json")
