"""GPU names as people paste them."""

import pytest

from rocm_wheels.base.errors import UserError
from rocm_wheels.base.gpu_lists import lookup_key, read_targets
from rocm_wheels.base.gpu_table import read_literals

LSPCI = "c1:00.0 Display controller [0380]: Advanced Micro Devices, Inc. [AMD/ATI]"


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        ("AMD Radeon 8060S Graphics", "gfx1151"),
        ("AMD Instinct MI300A Accelerator", "gfx942"),
        ("AMD Ryzen™ AI Max+ PRO 395", "gfx1151"),
        ("Radeon 8065S", "gfx1151"),
        ("Navi31", "gfx1100"),
        ("RX 6700S", "gfx1032"),
        ("AMD Radeon(TM) PRO W7800 48GB", "gfx1100"),
        ("AMD Instinct MI250X/MI250", "gfx90a"),
        ("AMD Ryzen 7 7840U w/ Radeon 780M Graphics", "gfx1103"),
        ("  Marketing Name:   AMD Radeon RX 9070 XT\n  MARKET_NAME: AMD Instinct MI300X VF", "gfx1201 gfx942"),
        ("amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-", "gfx942:sramecc+:xnack-"),
        (f"{LSPCI} Navi 23 [Radeon RX 6650 XT / 6700S / 6800S] [1002:73ef] (rev c1)", "gfx1032"),
        (f"{LSPCI} Strix Halo [Radeon Graphics / Radeon 8050S Graphics]", "gfx1151"),
        (f"{LSPCI} Strix [Radeon 880M / 890M] (rev c1), MI210", "gfx1150 gfx90a"),
        ("Aqua Vanjaram [Instinct MI355X] gfx1100", "gfx1100 gfx950"),
        ("gfx942 [gfx950]", "gfx942 gfx950"),
    ],
)
def test_a_pasted_name_is_understood(text, targets):
    assert read_targets(text) == targets.split()


@pytest.mark.parametrize(
    "text",
    [
        "RX 7999 XT",
        "MI400X",
        "7900",
        "Ryzen 5 7600",
        "MI210 with MI300X",
        # Each of these is the name of GPUs with different architectures.
        "AMD Radeon Graphics",
        "AMD Radeon Vega 10 Graphics",
        "AMD Radeon RX 6750 GRE 10GB",
        "Aqua Vanjaram",
    ],
)
def test_an_unknown_product_is_never_answered_with_another(text):
    with pytest.raises(UserError, match=r"is not a known GPU\. Give targets"):
        read_targets(text)


@pytest.mark.parametrize(("text", "meant"), [("gfx924", "gfx942"), ("gfx1011x", "gfx1011"), ("942", "gfx942")])
def test_a_misspelt_target_gets_the_likeliest_one(text, meant):
    with pytest.raises(UserError, match=f"Did you mean '{meant}'"):
        read_targets(text)


def test_no_name_stands_for_two_processors():
    tables = [read_literals("gpu_table.bzl")[kind] for kind in ("PRODUCTS", "OTHER_PRODUCTS", "CHIPS")]
    meanings = {(lookup_key(name), gfx) for table in tables for gfx, names in table.items() for name in names}
    assert len(meanings) == len(dict(meanings))
