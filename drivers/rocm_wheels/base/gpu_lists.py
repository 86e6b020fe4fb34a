"""Reads a list of GPU names as //config:gfx does, with the same code: gpu_names.bzl."""

import runpy
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from pathlib import Path

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.gpu_table import every_processor, features_of, processors_by_name, read_literals

_SHARED = runpy.run_path(str(Path(__file__).with_name("gpu_names.bzl")))
_EXAMPLES = "Give targets (gfx942), families (gfx110X) or products (MI300X)."

lookup_key: Callable[[str], str] = _SHARED["lookup_key"]


def split_list(text: str, known: Mapping[str, list[str]]) -> list[tuple[str, list[str]]]:
    """Splits a list of GPUs into pairs: the item as typed, features included, and its processors from `known`."""
    chips = {lookup_key(name) for names in read_literals("gpu_table.bzl")["CHIPS"].values() for name in names}
    items = []
    for item in _SHARED["split_names"](text, known, chips):
        name = item.partition(":")[0]
        if not (found := known.get(lookup_key(name))):
            close = get_close_matches(name, _SHARED["likely_meant"](name, processors_by_name()), n=1)
            way_out = f"Did you mean {close[0]!r}?" if close else f"{_EXAMPLES} `rocm-wheels detect` names yours."
            raise UserError(f"--gfx: {name!r} is not a known GPU. {way_out}")
        items.append((item, found))
    if not items:
        raise UserError(f"--gfx names no GPU. {_EXAMPLES}")
    return items


def read_targets(text: str) -> list[str]:
    """Returns the target IDs, such as gfx90a:xnack+, for a list in the syntax of --//config:gfx."""
    names = processors_by_name() | {processor: [processor] for processor in every_processor()}
    targets = set()
    for item, processors in split_list(text, {lookup_key(name): found for name, found in names.items()}):
        stated = sorted(set(item.lower().split(":")[1:]))
        for processor in processors:
            allowed = [feature + sign for feature in features_of(processor) for sign in "+-"]
            if not set(stated) <= set(allowed) or len({feature[:-1] for feature in stated}) < len(stated):
                way_out = f"Give each feature once, of {', '.join(allowed)}" if allowed else f"Write just {processor}"
                raise UserError(f"--gfx: {item!r} has features that {processor} cannot have. {way_out}.")
            targets.add(":".join([processor, *stated]))
    return sorted(targets)
