"""What an audit expects of a wheel, and what it can find."""

from collections.abc import Sequence
from dataclasses import dataclass

from rocm_wheels.errors import UserError


class UnreadableError(UserError):
    """A wheel is damaged or over a limit, so nothing can be said of it."""


@dataclass(frozen=True)
class Expected:
    """What is known of a wheel from outside it. Patterns are fnmatch's."""

    # Canonical target IDs. Without any, each library is held to its own targets.
    gfx: Sequence[str] = ()
    # The members that must serve all of `gfx`. None stands for every library with GPU code.
    gpu_libraries: Sequence[str] | None = None
    # Members in which upstream builds some kernels for some targets only.
    partial_gpu_libraries: Sequence[str] = ()
    # Those whose AOTriton images the wheel must hold.
    image_processors: Sequence[str] = ()
    # Each must match a member.
    required_members: Sequence[str] = ()
    # Sonames that the user's system supplies, beyond ROCm's, Python's and manylinux's.
    external_libraries: Sequence[str] = ()


@dataclass(frozen=True)
class Finding:
    # A stable name, listed in docs/audit.md.
    code: str
    # Whole sentences, which name the member. They may hold any character of a wheel's names.
    message: str
    member: str = ""
    # A finding that is no fault is a note, and leaves the wheel sound.
    is_fault: bool = True
