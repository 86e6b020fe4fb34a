"""What manylinux allows, by auditwheel's policies."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path

from auditwheel.architecture import Architecture
from auditwheel.elfutils import filter_undefined_symbols
from auditwheel.libc import Libc
from auditwheel.policy import Policy, WheelPolicies

from rocm_wheels.finishing.linking import Linking

LOADER = "ld-linux-x86-64.so.2"

_GLIBC = re.compile(r"GLIBC_2\.(\d+)")


@functools.cache
def _policies() -> list[Policy]:
    """Returns the manylinux policies, the oldest first."""
    policies = WheelPolicies(libc=Libc.GLIBC, arch=Architecture.x86_64)
    return sorted((policy for policy in policies if policy != policies.linux), reverse=True)


@functools.cache
def system_libraries() -> frozenset[str]:
    """Returns the sonames that a wheel may expect of any Linux."""
    return _policies()[-1].whitelist | {LOADER}


def earned_tag(files: Mapping[Path, Linking]) -> str | None:
    """Returns the oldest tag whose systems can load these files, or None if only the build's own is known to."""
    needed = {name for linking in files.values() for name in linking.needed} & system_libraries() - {LOADER}
    versions = {version for it in files.values() for name, version in it.versions if name in system_libraries()}
    for policy in _policies():
        if needed <= policy.whitelist and not _lacking(policy, versions) and not _uses_blacklist(policy, files):
            return policy.name
    # PEP 600 defines a tag for each glibc, whether auditwheel has heard of it or not.
    newer = [_GLIBC.fullmatch(version) for version in _lacking(_policies()[-1], versions)]
    return tag_of_glibc(max(int(match[1]) for match in newer if match)) if newer and all(newer) else None


def tag_of_glibc(minor: int) -> str:
    return f"manylinux_2_{minor}_x86_64"


def _lacking(policy: Policy, versions: set[str]) -> set[str]:
    known = {f"{family}_{number}" for family, numbers in policy.symbol_versions.items() for number in numbers}
    return {version for version in versions - known if version.partition("_")[0] in policy.symbol_versions}


def _uses_blacklist(policy: Policy, files: Mapping[Path, Linking]) -> bool:
    return any(
        filter_undefined_symbols(path, {name: it for name, it in policy.blacklist.items() if name in linking.needed})
        for path, linking in files.items()
    )
