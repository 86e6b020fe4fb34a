"""Which GPUs run the code of a target ID."""

import functools
import itertools
import re
from collections.abc import Iterable

from rocm_wheels.gpu_table import features_of, generic_members

# A GPU as it runs: its processor, then each feature that it has, on or off.
Mode = tuple[str, ...]


def processor_of(target: str) -> str:
    return target.partition(":")[0]


@functools.cache
def modes_of(target: str) -> frozenset[Mode]:
    """A generic target stands for its members, and a feature that is left out for both of its settings."""
    processor, *stated = target.split(":")
    modes: set[Mode] = set()
    for member in generic_members().get(processor, [processor]):
        choices = [
            [it for it in stated if it[:-1] == feature] or [f"{feature}+", f"{feature}-"]
            for feature in features_of(member)
        ]
        modes.update(itertools.product([member], *choices))
    return frozenset(modes)


def modes_of_all(targets: Iterable[str]) -> frozenset[Mode]:
    return frozenset().union(*map(modes_of, targets))


def in_order(targets: Iterable[str]) -> list[str]:
    """Sorts by generation, so gfx942 comes before gfx1030."""
    return sorted(targets, key=lambda target: (not re.match(r"gfx[6-9]", target), target))
