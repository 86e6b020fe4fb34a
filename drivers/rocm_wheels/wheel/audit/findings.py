"""What an audit expects of a wheel, and what it can find."""

import enum
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rocm_wheels.base.errors import UserError

PROVENANCE_FILE = "rocm_provenance.json"
_MAX_NAMES_SHOWN = 8
_MAX_NAME_LENGTH = 200
_UNITS = (("GB", 10**9), ("MB", 10**6), ("kB", 10**3))


class Code(enum.StrEnum):
    """The stable names of findings. docs/reference/audit.md explains each."""

    NO_GPU_CODE = "no-gpu-code"
    MISSING_TARGET = "missing-target"
    UNREQUESTED_TARGET = "unrequested-target"
    MISSING_KERNELS = "missing-kernels"
    WRONG_LABEL = "wrong-label"
    MISSING_IMAGES = "missing-images"
    MISSING_KPACK = "missing-kpack"
    UNDECLARED_CODE = "undeclared-code"
    FEATURE_OFF = "feature-off"
    MIXED_ROCM = "mixed-rocm"
    RUNPATH = "runpath"
    MISSING_LIBRARY = "missing-library"
    UNREACHABLE_LIBRARY = "unreachable-library"
    NOT_A_LIBRARY = "not-a-library"
    UNLOADABLE = "unloadable"
    DUPLICATE_LIBRARY = "duplicate-library"
    PLATFORM_TAG = "platform-tag"
    EMPTY_WHEEL = "empty-wheel"
    MISSING_MEMBER = "missing-member"
    MEMBER_NAME = "member-name"
    ZIP = "zip"
    RECORD = "record"
    METADATA = "metadata"
    PIN = "pin"


class UnreadableError(UserError):
    """A wheel is damaged or over a limit, so nothing can be said of it."""


@dataclass(frozen=True)
class Expected:
    """What is known of a wheel from outside it. Patterns are fnmatch's."""

    # Canonical target IDs. If empty, each library is checked against the targets that the wheel itself has.
    gfx: Sequence[str] = ()
    # The members that must serve all of `gfx`. None stands for every library with GPU code.
    gpu_libraries: Sequence[str] | None = None
    # Members in which upstream builds some kernels for some targets only.
    partial_gpu_libraries: Sequence[str] = ()
    # The GPU processors whose AOTriton images the wheel must hold.
    image_processors: Sequence[str] = ()
    # Each must match a member.
    required_members: Sequence[str] = ()
    # Sonames that the user's system supplies, beyond ROCm's, Python's and manylinux's.
    external_libraries: Sequence[str] = ()


@dataclass(frozen=True)
class Finding:
    code: Code
    # Whole sentences, which name the member. They may hold control characters, so escape them before printing.
    message: str
    member: str = ""
    # A finding that is no fault is a note, and leaves the wheel sound.
    is_fault: bool = True
    # The GPU targets that it is about.
    targets: Sequence[str] = ()
    # Whether this fault stops the wheel from running: on `targets`, or on every GPU if that is empty.
    is_fatal: bool = True


def listed(names: Iterable[str], most: int = _MAX_NAMES_SHOWN) -> str:
    """Joins names from a wheel, which may be many and long."""
    names = list(names)
    shown = [name if len(name) <= _MAX_NAME_LENGTH else name[:_MAX_NAME_LENGTH] + "..." for name in names[:most]]
    return ", ".join(shown) + (f" and {len(names) - most} more" if len(names) > most else "")


def size_text(size: int) -> str:
    return next((f"{size / unit:.1f} {name}" for name, unit in _UNITS if size >= unit), f"{size} B")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
