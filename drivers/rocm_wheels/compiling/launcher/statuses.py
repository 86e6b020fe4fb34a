"""Checks facts quickly in the server: one that held before still holds if its file's status is the same."""

import functools
import importlib
import itertools
import operator
import os
import time
from typing import Any

from rocm_wheels.compiling.launcher.digests import SETTLED_NS
from rocm_wheels.compiling.launcher.facts import Facts, Present

LIBRARY = "/tools/statuses.so"

# For each fact and value that was found to hold, the status that its file had just before.
_held: dict[tuple[str, str], int] = {}


class RememberingPresent(Present):
    def holds(self, facts: Facts) -> bool:
        statuses = _read_statuses(facts)
        differs = map(operator.ne, map(_held.get, facts.items()), statuses)
        # A value that this object already has may be older than these statuses.
        fresh = Present()
        for (name, value), status in itertools.compress(zip(facts.items(), statuses, strict=True), differs):
            if (fresh if status else self)[name] != value:
                return False
            if status:
                _held[name, value] = status
        return True


def _read_statuses(facts: Facts) -> list[int]:
    ctypes, function = _function()
    names = os.fsencode("\0\0".join([*facts, ""]))
    if names.count(b"\0\0") != len(facts):
        return [0] * len(facts)
    statuses = (ctypes.c_uint64 * len(facts))()
    function(names, ctypes.c_size_t(len(names)), ctypes.c_int64(time.time_ns() - SETTLED_NS), statuses)
    numbers: list[int] = statuses[:]
    return numbers


@functools.cache
def _function() -> tuple[Any, Any]:
    """Only the server needs ctypes, and importing it would slow every other start of the launcher."""
    ctypes = importlib.import_module("ctypes")
    return ctypes, ctypes.CDLL(LIBRARY).read_statuses
