"""What each manylinux tag allows, from auditwheel's policies. A policy is identified by the N of manylinux_2_N."""

import functools
import re
from collections.abc import Collection

from auditwheel.architecture import Architecture
from auditwheel.libc import Libc
from auditwheel.policy import Policy, WheelPolicies

LOADER = "ld-linux-x86-64.so.2"

_GLIBC = re.compile(r"GLIBC_2\.(\d+)")


@functools.cache
def _policies() -> dict[int, Policy]:
    """Returns the manylinux policies, the oldest first."""
    policies = WheelPolicies(libc=Libc.GLIBC, arch=Architecture.x86_64)
    return dict(sorted((int(it.name.split("_")[2]), it) for it in policies if it != policies.linux))


def _newest() -> Policy:
    return _policies()[max(_policies())]


@functools.cache
def system_libraries() -> frozenset[str]:
    """Returns the sonames that a wheel may expect of any Linux."""
    return _newest().whitelist | {LOADER}


def tag_of_glibc(minor: int) -> str:
    return f"manylinux_2_{minor}_x86_64"


def oldest_with_libraries(sonames: Collection[str]) -> int:
    """Returns the oldest policy that allows these libraries. Those that no policy allows are ignored."""
    wanted = _newest().whitelist.intersection(sonames)
    return next(minor for minor, policy in _policies().items() if wanted <= policy.whitelist)


@functools.cache
def oldest_with_version(version: str) -> int | None:
    """Returns the oldest policy with a symbol version such as GLIBC_2.28, or None if none is known to have it."""
    family, _, number = version.partition("_")
    for minor, policy in _policies().items():
        if number in policy.symbol_versions.get(family, [number]):
            return minor
    # PEP 600 defines a tag for each glibc, whether auditwheel has heard of it or not.
    return int(glibc[1]) if (glibc := _GLIBC.fullmatch(version)) else None


@functools.cache
def late_symbols(library: str) -> dict[str, int | None]:
    """Returns the library's symbols that auditwheel blacklists, each with the oldest policy that allows it, if any."""
    lacking = {minor: policy.blacklist.get(library, frozenset()) for minor, policy in _policies().items()}
    return {
        symbol: next((minor for minor, symbols in lacking.items() if symbol not in symbols), None)
        for symbol in frozenset[str]().union(*lacking.values())
    }
