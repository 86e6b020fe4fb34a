"""The description of a binary that the ELF reader and the PE reader both return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from rocm_wheels.wheel.regions import Region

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
    # The size of its static thread-local storage, which must fit in the block that a process reserves at its start.
    static_tls_bytes: int = 0
    is_debug_file: bool = False
    # For a forwarder, a library with no code that only loads another: the relative path to that library.
    forwards_to: str = ""
    uses_hiprtc: bool = False
    # The symbols that start with Py or _Py. They are read only if the wheel claims Python's stable ABI.
    python_imports: Sequence[str] = ()
    python_exports: Sequence[str] = ()


@dataclass(frozen=True)
class Binary:
    linkage: Linkage
    # The sections that have bytes in the file. A name may occur twice.
    sections: Sequence[tuple[str, Region]] = ()

    def named(self, *names: str) -> list[Region]:
        return [region for name, region in self.sections if name in names]
