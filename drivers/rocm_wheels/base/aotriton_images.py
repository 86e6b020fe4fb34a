"""Finds the processors for which a wheel or a prefix has none of AOTriton's kernel images."""

import re
from collections.abc import Iterable

from rocm_wheels.base.aotriton_table import packs_of

_IMAGE = re.compile(r"(?:^|/)lib/aotriton\.images/amd-([^/]+)/.+\.(?:aks2|zip)$")


def missing_images(member_names: Iterable[str], processors: Iterable[str]) -> list[str]:
    """A pack's folder, such as amd-gfx11xx, counts for each of its members: file names tell no more."""
    present = {match[1] for name in member_names if (match := _IMAGE.search(name))}
    return [processor for processor in processors if not present & packs_of(processor)]
