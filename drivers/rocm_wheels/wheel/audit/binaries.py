"""What ELF and PE files have in common."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rocm_wheels.wheel.audit.regions import Region

MAX_NEEDS = 4096
PYTHON_PREFIXES = (b"Py", b"_Py")


@dataclass(frozen=True)
class Linkage:
    """What the system's loader reads in a binary."""

    format: str
    # As platform tags spell it. Empty for a processor that no tag names.
    architecture: str
    soname: str = ""
    needed: Sequence[str] = ()
    # "RUNPATH" or "RPATH", each with its entries.
    search_paths: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The symbol versions that it asks of each library.
    versions: Mapping[str, Sequence[str]] = field(default_factory=dict)
    defined_versions: Sequence[str] = ()
    # Why the loader would not take it as a library.
    refusals: Sequence[str] = ()
    # Thread-local storage that must lie in the block which a process sets up at its start.
    static_tls_bytes: int = 0
    is_debug_file: bool = False
    # For a library that has no code and stands for another: the way from its folder to that one.
    forwards_to: str = ""
    uses_hiprtc: bool = False
    # Symbols that are named as Python's are. They are read only where the stable ABI is promised.
    python_imports: Sequence[str] = ()
    python_exports: Sequence[str] = ()


@dataclass(frozen=True)
class Binary:
    linkage: Linkage
    # Those that have bytes in the file. A name may occur twice.
    sections: Sequence[tuple[str, Region]] = ()

    def named(self, *names: str) -> list[Region]:
        return [region for name, region in self.sections if name in names]
