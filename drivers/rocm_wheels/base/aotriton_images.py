"""Finds the GPU processors for which a wheel or an install prefix has no AOTriton images (precompiled kernels)."""

import re
from collections.abc import Iterable

from rocm_wheels.base.aotriton_table import packs_of

_IMAGE = re.compile(r"(?:^|/)lib/aotriton\.images/amd-([^/]+)/.+\.(?:aks2|zip)$")


def missing_images(member_names: Iterable[str], processors: Iterable[str]) -> list[str]:
    """A folder such as amd-gfx11xx counts for every processor in that pack, since file names say nothing finer."""
    present = {match[1] for name in member_names if (match := _IMAGE.search(name))}
    return [processor for processor in processors if not present & packs_of(processor)]
