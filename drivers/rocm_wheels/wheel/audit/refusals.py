"""Checks for libraries that the loader would find, and then refuse."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence

from rocm_wheels.wheel.audit.binaries import Linkage
from rocm_wheels.wheel.audit.findings import Code, Finding, listed
from rocm_wheels.wheel.audit.loading import native_binaries, vital_binaries
from rocm_wheels.wheel.audit.members import LIBRARY_NAME
from rocm_wheels.wheel.audit.wheel import ScannedWheel

# glibc sets about 1,700 bytes aside for all the libraries that a process loads after its start.
_MAX_STATIC_TLS_BYTES = 2048


def check_refusals(wheel: ScannedWheel) -> Iterator[Finding]:
    binaries = native_binaries(wheel)
    vital = vital_binaries(wheel)
    needed = {name for linkage in binaries.values() for name in linkage.needed}
    defined: dict[str, list[Sequence[str]]] = {}
    for member, linkage in binaries.items():
        defined.setdefault(posixpath.basename(member), []).append(linkage.defined_versions)
    refused: dict[str, list[str]] = {}
    for member, linkage in binaries.items():
        reasons = list(_missing_versions(linkage, defined))
        is_needed = posixpath.basename(member) in needed
        if is_needed or member in vital or not linkage.is_debug_file:
            reasons += linkage.refusals if is_needed or LIBRARY_NAME.search(member) else ()
        # Check only the libraries that must load. Others, such as allocators, may be meant for LD_PRELOAD.
        if linkage.static_tls_bytes > _MAX_STATIC_TLS_BYTES and member in vital and LIBRARY_NAME.search(member):
            reasons.append(
                f"needs {linkage.static_tls_bytes:,} bytes of static thread-local storage, more than glibc keeps for "
                "dlopen. Compile it without -ftls-model=initial-exec"
            )
        for reason in reasons:
            refused.setdefault(reason, []).append(member)
    for reason, members in refused.items():
        subject = listed(members, 3) if len(members) == 1 else f"Each of {listed(members, 3)}"
        is_fatal = not vital or not vital.isdisjoint(members)
        yield Finding(Code.UNLOADABLE, f"{subject} {reason}.", members[0], is_fatal=is_fatal)


def _missing_versions(linkage: Linkage, defined: Mapping[str, Sequence[Sequence[str]]]) -> Iterator[str]:
    """Yields needed symbol versions that the wheel's library lacks. If it has none at all, the loader only warns."""
    for name, versions in linkage.versions.items():
        held = defined.get(name)
        if held and all(held) and (missing := sorted(set(versions).difference(*held))):
            yield f"needs {listed(missing)} of {listed([name])}, which the wheel's copy lacks. Link with that copy"
