"""Judges Python requirements for the Python and system that a wheel is built for, which need not be this one's."""

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

_ON_WINDOWS = {"os_name": "nt", "platform_machine": "AMD64", "platform_system": "Windows", "sys_platform": "win32"}
_ON_LINUX = {"os_name": "posix", "platform_machine": "x86_64", "platform_system": "Linux", "sys_platform": "linux"}
# Fixed values, so that no answer depends on this machine's kernel.
_ANY_KERNEL = {"platform_release": "6.0", "platform_version": ""}


def applies(requirement: Requirement, python: str, system: str = "linux", *, extra: str = "") -> bool:
    """Tells whether the requirement's marker holds. `python` is a version such as 3.13 or 3.14t."""
    version = python.removesuffix("t")
    versions = dict.fromkeys(("python_full_version", "implementation_version"), f"{version}.0")
    markers = {"extra": extra, "python_version": version, **versions, **_ANY_KERNEL}
    markers |= _ON_WINDOWS if system.lower() == "windows" else _ON_LINUX
    return not requirement.marker or requirement.marker.evaluate(markers)


def project_of(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)
