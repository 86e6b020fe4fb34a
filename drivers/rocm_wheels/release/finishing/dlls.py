"""Reads what the libraries of a Windows wheel import."""

import contextlib

from rocm_wheels.wheel.audit.pe import read_pe
from rocm_wheels.wheel.draft import Draft
from rocm_wheels.wheel.regions import Budget, FormatError, Region
from rocm_wheels.wheel.supplied import is_rocm_library


def imports_rocm(draft: Draft) -> bool:
    for member in sorted(it for it in draft.members if it.lower().endswith((".dll", ".exe", ".pyd"))):
        content = draft.read(member)
        # The audit reports a damaged file.
        with contextlib.suppress(FormatError):
            binary = read_pe(Region.of_bytes(content, Budget(len(content))))
            if binary and any(map(is_rocm_library, binary.linkage.needed)):
                return True
    return False
