"""Which GPU processors each AOTriton release supports.

Starlark loads this file and aotriton_table.py reads it, so it holds nothing but literals.
"""

# Each row applies from its version until the next row's, and the last row to every later version. It lists the
# processors that upstream releases kernels for. They are grouped into packs: the processors of a pack share one folder
# of kernel images, lib/aotriton.images/amd-<pack>.
PACKS = {
    (0, 9, 0): {
        "gfx90a": ["gfx90a"],
        "gfx942": ["gfx942"],
        "gfx950": ["gfx950"],
        "gfx110x": ["gfx1100", "gfx1101"],
        "gfx120x": ["gfx1201"],
    },
    (0, 10, 0): {
        "gfx90a": ["gfx90a"],
        "gfx942": ["gfx942"],
        "gfx950": ["gfx950"],
        "gfx11xx": ["gfx1100", "gfx1150", "gfx1151"],
        "gfx120x": ["gfx1200", "gfx1201"],
    },
    (0, 11, 0): {
        "gfx90a": ["gfx90a"],
        "gfx942": ["gfx942"],
        "gfx950": ["gfx950"],
        "gfx11xx": ["gfx1100", "gfx1101", "gfx1102", "gfx1150", "gfx1151"],
        "gfx120x": ["gfx1200", "gfx1201"],
    },
    (0, 11, 1): {
        "gfx90a": ["gfx90a"],
        "gfx942": ["gfx942"],
        "gfx950": ["gfx950"],
        "gfx11xx": ["gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151"],
        "gfx120x": ["gfx1200", "gfx1201"],
    },
    (0, 11, 2): {
        "gfx90a": ["gfx90a"],
        "gfx942": ["gfx942"],
        "gfx950": ["gfx950"],
        "gfx11xx": ["gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"],
        "gfx120x": ["gfx1200", "gfx1201"],
    },
    # This preview was made for gfx1250, which 0.12 lacks again.
    (0, 11, 52): {
        "gfx90a": ["gfx90a"],
        "gfx942": ["gfx942"],
        "gfx950": ["gfx950"],
        "gfx11xx": ["gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"],
        "gfx120x": ["gfx1200", "gfx1201"],
        "gfx1250": ["gfx1250"],
    },
    (0, 12, 0): {
        "gfx90a": ["gfx90a"],
        "gfx942": ["gfx942"],
        "gfx950": ["gfx950"],
        "gfx110x": ["gfx1100", "gfx1101", "gfx1102", "gfx1103"],
        "gfx115x": ["gfx1150", "gfx1151", "gfx1152", "gfx1153"],
        "gfx120x": ["gfx1200", "gfx1201"],
    },
    (0, 12, 1): {
        "gfx90a": ["gfx90a"],
        "gfx942": ["gfx942"],
        "gfx950": ["gfx950"],
        "gfx110x": ["gfx1100", "gfx1101", "gfx1102", "gfx1103"],
        "gfx115x": ["gfx1150", "gfx1151", "gfx1152", "gfx1153"],
        "gfx120x": ["gfx1200", "gfx1201"],
        "gfx1250": ["gfx1250"],
    },
}

# AOTriton 0.9 takes these names in place of processor names.
TRADE_NAMES = {
    "gfx90a": "MI200",
    "gfx942": "MI300X",
    "gfx950": "Unidentified",
    "gfx1100": "Navi31",
    "gfx1101": "Navi32",
    "gfx1201": "RX9070XT",
}
