"""Reads the GPU names that --//config:gfx takes. A package serves a processor whatever its features."""

import functools
import re
from collections.abc import Iterable

from rocm_wheels.errors import UserError, did_you_mean
from rocm_wheels.gpu_table import processors_by_name, read_literals

_BRAND_WORDS = ("amd", "instinct", "radeon", "pro", "ai")
_MAX_WORDS_IN_A_NAME = 6
_ALL = "all"
# AMD has packages for processors alone. These run each generic target's code.
_GENERIC = {
    "gfx9-generic": "gfx90[02469c]",
    "gfx9-4-generic": "gfx9(42|50)",
    "gfx10-1-generic": "gfx101.",
    "gfx10-3-generic": "gfx103.",
    "gfx11-generic": "gfx11[05].",
    "gfx12-generic": "gfx120.",
}


def _key(name: str) -> str:
    words = re.split(r"[-_\s]", name.lower())
    return "".join(word for word in words if word not in _BRAND_WORDS).removeprefix("rx")


@functools.cache
def _members() -> dict[str, list[str]]:
    families = read_literals("gpu_table.bzl")["FAMILIES"].values()
    packaged = [processor for kinds in families for members in kinds.values() for processor in members]
    generic = {name: [it for it in packaged if re.fullmatch(pattern, it)] for name, pattern in _GENERIC.items()}
    return {_key(name): members for name, members in (processors_by_name() | generic).items()}


def members(name: str) -> list[str]:
    """Returns the processors that a name stands for, and none for an unknown name."""
    return _members().get(_key(name), [])


def spelt_as_amd_does(family: str) -> str:
    """Restores the capital X, which package names lose."""
    return re.sub(r"^(gfx\d+)x\b", r"\1X", family.replace("_", "-"))


def read_gpu_list(text: str) -> list[str]:
    """Returns the processors, and none for "all"."""
    processors = set()
    for part in re.split(r"[,;|\n]", re.sub(r":[\w+-]*|[\"'\[\]]", "", text)):
        words = part.split()
        while words:
            if words[0].lower() == _ALL:
                processors.add(words.pop(0).lower())
                continue
            # A space separates items too, except inside a product's name.
            lengths = range(min(len(words), _MAX_WORDS_IN_A_NAME), 0, -1)
            length = next((n for n in lengths if members(" ".join(words[:n]))), 0)
            if not length:
                name = words[0] if words[0].lower().startswith("gfx") else " ".join(words)
                raise UserError(f"--gfx: {name!r} is not a known GPU. {did_you_mean(name, processors_by_name())}")
            processors.update(members(" ".join(words[:length])))
            del words[:length]
    if not processors:
        raise UserError("--gfx names no GPU. Give targets (gfx942), families (gfx110X) or products (MI300X).")
    return [] if _ALL in processors else sorted(processors)


def choose_family(families: Iterable[str], wanted: Iterable[str], where: str) -> str:
    """Returns the smallest family that holds all the wanted processors."""
    families, wanted = sorted(families), sorted(wanted)
    if len(families) == 1 and not (wanted and members(families[0])):
        return families[0]
    if not wanted:
        raise UserError(f"{where} has the families {', '.join(families)}. Choose one with --gfx.")
    fitting = [family for family in families if set(wanted) <= set(members(family))]
    if not fitting:
        raise UserError(
            f"no family at {where} holds {', '.join(wanted)}; it has {', '.join(families)}. "
            "Give --gfx the GPUs of one family, or use a multi-arch index."
        )
    return min(fitting, key=lambda family: len(members(family)))
