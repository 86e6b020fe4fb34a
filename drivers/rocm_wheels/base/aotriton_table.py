"""Reads aotriton_table.bzl, the table of which GPU processors each AOTriton release supports."""

from rocm_wheels.base.gpu_table import read_literals

Version = tuple[int, ...]

_TABLES = read_literals("aotriton_table.bzl")
PACKS: dict[Version, dict[str, list[str]]] = _TABLES["PACKS"]
TRADE_NAMES: dict[str, str] = _TABLES["TRADE_NAMES"]


def packs_by_processor(version: Version) -> dict[str, str]:
    """Maps each processor that `version` supports to its pack. A version older than the table supports none."""
    rows = [packs for first, packs in PACKS.items() if first <= version]
    return {processor: pack for packs in rows[-1:] for pack, members in packs.items() for processor in members}


def packs_of(processor: str) -> set[str]:
    """Returns the packs that hold the processor's images in any version."""
    return {pack for packs in PACKS.values() for pack, members in packs.items() if processor in members}
