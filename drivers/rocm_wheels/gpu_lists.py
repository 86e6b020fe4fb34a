"""Splits a list of GPU names as people write it, like gfx.bzl."""

import re
from collections.abc import Mapping

from rocm_wheels.errors import UserError, did_you_mean
from rocm_wheels.gpu_table import every_processor, features_of, processors_by_name

_BRAND_WORDS = ("amd", "instinct", "radeon", "pro", "ai")
_MAX_WORDS_IN_A_NAME = 6


def lookup_key(name: str) -> str:
    words = re.split(r"[-_\s]", name.lower())
    return "".join(word for word in words if word not in _BRAND_WORDS).removeprefix("rx")


def split_list(text: str, known: Mapping[str, list[str]]) -> list[tuple[str, list[str]]]:
    """Returns each item, features included, with what `known` holds under its lookup key."""

    def meaning(words: list[str]) -> list[str] | None:
        has_features_inside = any(":" in word for word in words[:-1])
        return None if has_features_inside else known.get(lookup_key(" ".join(words).partition(":")[0]))

    items = []
    for part in re.split(r"[,;|\n]", re.sub(r"[\"'\[\]]", " ", text)):
        words = part.split()
        while words:
            # A space separates items too, except inside a product's name.
            for length in range(min(len(words), _MAX_WORDS_IN_A_NAME), 0, -1):
                if found := meaning(words[:length]):
                    items.append((" ".join(words[:length]), found))
                    del words[:length]
                    break
            else:
                name = (words[0] if words[0].lower().startswith("gfx") else " ".join(words)).partition(":")[0]
                raise UserError(f"--gfx: {name!r} is not a known GPU. {did_you_mean(name, processors_by_name())}")
    if not items:
        raise UserError("--gfx names no GPU. Give targets (gfx942), families (gfx110X) or products (MI300X).")
    return items


def read_targets(text: str) -> list[str]:
    """Returns the target IDs of a list that --//config:gfx would take."""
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
