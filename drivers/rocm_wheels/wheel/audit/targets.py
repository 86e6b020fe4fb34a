"""Which GPUs run the code of a target ID."""

import functools
import itertools
import re
from collections.abc import Iterable

from rocm_wheels.base.gpu_table import features_of, generic_members

# One configuration of a GPU: its processor, then each of its features, on or off, such as ("gfx900", "xnack+").
Mode = tuple[str, ...]


def processor_of(target: str) -> str:
    return target.partition(":")[0]


@functools.cache
def modes_of(target: str) -> frozenset[Mode]:
    """Returns the modes that run a target's code. A generic target or an omitted feature covers several."""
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


def modes_choosing(chosen: Iterable[str], among: Iterable[str]) -> frozenset[Mode]:
    """Returns the modes in which the runtime picks one of `chosen`. It takes the most specific target that fits."""
    return _modes_choosing(frozenset(chosen), frozenset(among))


@functools.lru_cache(maxsize=4096)
def _modes_choosing(chosen: frozenset[str], among: frozenset[str]) -> frozenset[Mode]:
    def rank(target: str) -> tuple[bool, int, bool]:
        return processor_of(target) not in generic_members(), target.count(":"), target in chosen

    best = {mode: target for target in sorted(among, key=rank) for mode in modes_of(target)}
    return frozenset(mode for mode, target in best.items() if target in chosen)


def in_order(targets: Iterable[str]) -> list[str]:
    """Sorts by generation, so gfx942 comes before gfx1030."""
    return sorted(targets, key=lambda target: (not re.match(r"gfx[6-9]", target), target))
