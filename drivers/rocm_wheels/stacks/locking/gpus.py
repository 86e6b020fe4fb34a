"""Reads GPU names as --//config:gfx does, to choose AMD's packages. Features such as xnack make no difference here."""

import functools
import re
from collections.abc import Iterable

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.gpu_lists import lookup_key, split_list
from rocm_wheels.base.gpu_table import generic_members, processors_by_name, read_literals

_ALL = "all"


@functools.cache
def _members() -> dict[str, list[str]]:
    families = read_literals("gpu_table.bzl")["FAMILIES"].values()
    packaged = [processor for kinds in families for members in kinds.values() for processor in members]
    # AMD has no packages for generic targets, so each stands for the packaged processors that run its code.
    generic = {name: [it for it in packaged if it in runners] for name, runners in generic_members().items()}
    return {lookup_key(name): members for name, members in (processors_by_name() | generic).items()}


def members(name: str) -> list[str]:
    """Returns the processors that a name stands for, and none for an unknown name."""
    return _members().get(lookup_key(name), [])


def spelt_as_amd_does(family: str) -> str:
    """Restores the capital X, which package names lose."""
    return re.sub(r"^(gfx\d+)x\b", r"\1X", family.replace("_", "-"))


def read_gpu_list(text: str) -> list[str]:
    """Returns the processors, and none for "all"."""
    known = {key: found for key, found in _members().items() if found} | {_ALL: [_ALL]}
    processors = {processor for _, found in split_list(text, known) for processor in found}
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
