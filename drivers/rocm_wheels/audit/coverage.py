"""Compares the GPU code in a wheel with what was asked for."""

import fnmatch
import re
from collections.abc import Sequence

from rocm_wheels.audit.wheel import GpuCode
from rocm_wheels.errors import printable

_METADATA = re.compile(r"[^/]+\.dist-info/")
_LIBRARY = re.compile(r"\.so(\.\d+)*$")
_MAX_NAMES_SHOWN = 10


def find_faults(
    code: GpuCode, gpu_libraries: Sequence[str], targets: Sequence[str], partial: Sequence[str] = ()
) -> list[str]:
    """A member that matches `partial` may hold more code for some targets, and none unless it is declared too."""
    wanted = ", ".join(targets)
    if all(_METADATA.match(member) for member in code):
        return [f"It should hold a package, and holds only {len(code)} files of metadata."]
    faults = []
    declared: set[str] = set()
    for pattern in gpu_libraries:
        matches = [member for member in code if fnmatch.fnmatchcase(member, pattern)]
        if not matches:
            libraries = [member for member in code if _LIBRARY.search(member)][:_MAX_NAMES_SHOWN]
            faults.append(
                f"Nothing in it matches {pattern!r} of `gpu_libraries`, which should hold code for {wanted}. "
                f"Its libraries: {', '.join(libraries) or 'none'}."
            )
        declared.update(matches)
    for member, found in code.items():
        has = ", ".join(sorted(found))
        is_partial = any(fnmatch.fnmatchcase(member, pattern) for pattern in partial)
        if member not in declared and not is_partial:
            if found:
                faults.append(f"{member} holds code for {has}, and is not in `gpu_libraries`. Add it.")
            continue
        if missing := [target for target in targets if target not in found and member in declared]:
            cause = (
                f"It has {has}: make the project's build take its list from $GPU_TARGETS."
                if found
                else "It has no GPU code at all: does the project's build look for a GPU, and fall back to the CPU?"
            )
            faults.append(f"{member} lacks code for {', '.join(missing)}. {cause}")
        elif not is_partial and len(counts := {found[target] for target in targets}) > 1:
            short = [f"{target} ({found[target]})" for target in targets if found[target] < max(counts)]
            faults.append(
                f"{member} has {max(counts)} code objects for one target, and fewer for {', '.join(short)}. "
                "Make the project compile every HIP file for the whole of $GPU_TARGETS."
            )
        if extra := sorted(set(found) - set(targets)):
            faults.append(
                f"{member} holds code for {', '.join(extra)}, which was not requested. "
                "Remove the project's own --offload-arch, or add the target to --//config:gfx."
            )
    return [printable(fault) for fault in faults]


def describe(code: GpuCode) -> str:
    rows = [
        f"{printable(member)}\t{target}\t{count} code objects"
        for member, found in sorted(code.items())
        for target, count in sorted(found.items())
    ]
    return "\n".join(rows) or "no GPU code"
