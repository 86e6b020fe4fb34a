"""What differs between the systems that a lock may be for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rocm_wheels.base.projects import projects_with


@dataclass(frozen=True)
class System:
    name: str
    # The tags of the SDK's wheels.
    platforms: re.Pattern[str]
    # The platform in the file name of Triton's prebuilt LLVM.
    llvm_platform: str
    # The platform tags of the Python packages that its builds can install.
    wheel_tags: Sequence[str]
    # The repositories that differ from pins.REPOSITORIES on this system.
    repositories: Mapping[str, str] = field(default_factory=dict)
    # Sources that cannot be built there.
    lacks: Sequence[str] = ()


# Triton uses its Ubuntu build of LLVM wherever glibc is newer than 2.28, as it is in the build environment.
LINUX = System(
    "Linux",
    re.compile(r"any|(many)?linux\w*_x86_64"),
    "ubuntu-x64",
    [*(f"manylinux_2_{minor}_x86_64" for minor in range(28, 4, -1)), "manylinux2014_x86_64"],
)
WINDOWS = System(
    "Windows",
    re.compile("any|win_amd64"),
    "windows-x64",
    ["win_amd64"],
    projects_with("windows_repository"),
    lacks=list(projects_with("linux_only")),
)
SYSTEMS = {system.name.lower(): system for system in (LINUX, WINDOWS)}
