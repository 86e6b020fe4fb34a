"""Every GPU name that rules_rocm knows.

Starlark loads this file and gpu_table.py reads it, so it holds nothing but literals.
"""

# "machine" is the low byte of a code object's e_flags. "llvm" is the first LLVM version whose ROCm device libraries
# support the processor, where that is later than 17.
PROCESSORS = {
    "gfx803": {"machine": 0x2a},
    "gfx900": {"machine": 0x2c, "features": ["xnack"]},
    "gfx902": {"machine": 0x2d, "features": ["xnack"]},
    "gfx904": {"machine": 0x2e, "features": ["xnack"]},
    "gfx906": {"machine": 0x2f, "features": ["sramecc", "xnack"]},
    "gfx908": {"machine": 0x30, "features": ["sramecc", "xnack"]},
    "gfx909": {"machine": 0x31, "features": ["xnack"]},
    "gfx90a": {"machine": 0x3f, "features": ["sramecc", "xnack"]},
    "gfx90c": {"machine": 0x32, "features": ["xnack"]},
    "gfx942": {"machine": 0x4c, "features": ["sramecc", "xnack"]},
    "gfx950": {"machine": 0x4f, "features": ["sramecc", "xnack"], "llvm": 20},
    "gfx1010": {"machine": 0x33, "features": ["xnack"]},
    "gfx1011": {"machine": 0x34, "features": ["xnack"]},
    "gfx1012": {"machine": 0x35, "features": ["xnack"]},
    "gfx1013": {"machine": 0x42, "features": ["xnack"]},
    "gfx1030": {"machine": 0x36},
    "gfx1031": {"machine": 0x37},
    "gfx1032": {"machine": 0x38},
    "gfx1033": {"machine": 0x39},
    "gfx1034": {"machine": 0x3e},
    "gfx1035": {"machine": 0x3d},
    "gfx1036": {"machine": 0x45},
    "gfx1100": {"machine": 0x41},
    "gfx1101": {"machine": 0x46},
    "gfx1102": {"machine": 0x47},
    "gfx1103": {"machine": 0x44},
    "gfx1150": {"machine": 0x43},
    "gfx1151": {"machine": 0x4a},
    "gfx1152": {"machine": 0x55, "llvm": 19},
    "gfx1153": {"machine": 0x58, "llvm": 20},
    "gfx1200": {"machine": 0x48, "llvm": 19},
    "gfx1201": {"machine": 0x4e, "llvm": 19},
    "gfx1250": {"machine": 0x49, "llvm": 22},
    "gfx9-generic": {"machine": 0x51, "features": ["xnack"], "llvm": 19},
    "gfx9-4-generic": {"machine": 0x5f, "features": ["sramecc", "xnack"], "llvm": 20},
    "gfx10-1-generic": {"machine": 0x52, "features": ["xnack"], "llvm": 19},
    "gfx10-3-generic": {"machine": 0x53, "llvm": 19},
    "gfx11-generic": {"machine": 0x54, "llvm": 19},
    "gfx12-generic": {"machine": 0x59, "llvm": 19},
}

# Processors that no stack builds for, but that the audit must recognise in wheels built elsewhere.
OTHER_PROCESSORS = {
    "gfx940": {"machine": 0x40, "features": ["sramecc", "xnack"]},
    "gfx941": {"machine": 0x4b, "features": ["sramecc", "xnack"]},
    "gfx1154": {"machine": 0x57},
    "gfx1170": {"machine": 0x5d},
    "gfx1171": {"machine": 0x5e},
    "gfx1172": {"machine": 0x5c},
    "gfx1251": {"machine": 0x5a},
    "gfx1310": {"machine": 0x50},
    "gfx11-7-generic": {"machine": 0x62},
    "gfx12-5-generic": {"machine": 0x5b},
    "gfx13-generic": {"machine": 0x63},
}

# The processors that run a generic target's code.
GENERIC = {
    "gfx9-generic": ["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"],
    "gfx9-4-generic": ["gfx942", "gfx950"],
    "gfx10-1-generic": ["gfx1010", "gfx1011", "gfx1012", "gfx1013"],
    "gfx10-3-generic": ["gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"],
    "gfx11-generic": ["gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153", "gfx1154"],
    "gfx11-7-generic": ["gfx1170", "gfx1171", "gfx1172"],
    "gfx12-generic": ["gfx1200", "gfx1201"],
    "gfx12-5-generic": ["gfx1250", "gfx1251"],
    "gfx13-generic": ["gfx1310"],
}

# AMD's families, by kind: data centre, discrete and integrated. "gfx110X-dgpu" names one row's kind,
# "gfx110X" and "gfx110X-all" a whole row, and "dgpu-all" one kind in every row.
FAMILIES = {
    "gfx900": {"dgpu": ["gfx900"]},
    "gfx906": {"dgpu": ["gfx906"]},
    "gfx908": {"dcgpu": ["gfx908"]},
    "gfx90a": {"dcgpu": ["gfx90a"]},
    "gfx90c": {"igpu": ["gfx90c"]},
    "gfx94X": {"dcgpu": ["gfx942"]},
    "gfx950": {"dcgpu": ["gfx950"]},
    "gfx101X": {"dgpu": ["gfx1010", "gfx1011", "gfx1012"]},
    "gfx103X": {"dgpu": ["gfx1030", "gfx1031", "gfx1032", "gfx1034"], "igpu": ["gfx1033", "gfx1035", "gfx1036"]},
    "gfx110X": {"dgpu": ["gfx1100", "gfx1101", "gfx1102"], "igpu": ["gfx1103"]},
    "gfx115X": {"igpu": ["gfx1150", "gfx1151", "gfx1152", "gfx1153"]},
    "gfx120X": {"dgpu": ["gfx1200", "gfx1201"]},
    "gfx125X": {"dcgpu": ["gfx1250"]},
}

# Product names, without "AMD", "Instinct", "Radeon", "PRO" or "AI".
PRODUCTS = {
    "gfx900": ["MI25", "RX Vega 56", "RX Vega 64"],
    "gfx906": ["MI50", "MI60", "VII"],
    "gfx908": ["MI100"],
    "gfx90a": ["MI200", "MI210", "MI250", "MI250X"],
    "gfx942": ["MI300", "MI300A", "MI300X", "MI308X", "MI325", "MI325X"],
    "gfx950": ["MI350", "MI350X", "MI355", "MI355X"],
    "gfx1010": ["RX 5600 XT", "RX 5700", "RX 5700 XT"],
    "gfx1012": ["RX 5500 XT"],
    "gfx1030": ["RX 6800", "RX 6800 XT", "RX 6900 XT", "RX 6950 XT", "V620", "W6800"],
    "gfx1031": ["RX 6700 XT", "RX 6750 XT"],
    "gfx1032": ["RX 6600", "RX 6600 XT", "RX 6650 XT", "W6600"],
    "gfx1034": ["RX 6400", "RX 6500 XT"],
    "gfx1035": ["680M"],
    "gfx1100": ["RX 7900 GRE", "RX 7900 XT", "RX 7900 XTX", "W7800", "W7900"],
    "gfx1101": ["RX 7700 XT", "RX 7800 XT", "V710", "W7700"],
    "gfx1102": ["RX 7600", "RX 7600 XT", "W7500", "W7600"],
    "gfx1103": ["760M", "780M"],
    "gfx1150": ["880M", "890M", "Strix Point"],
    "gfx1151": ["8050S", "8060S", "Strix Halo"],
    "gfx1200": ["RX 9060", "RX 9060 XT"],
    "gfx1201": ["R9700", "RX 9070", "RX 9070 GRE", "RX 9070 XT"],
}

# Further products that are accepted as input, but not shown when a target's products are listed. Do not add a name that
# AMD has used for two architectures, such as RX 6750 GRE, 5600M, 610M, 840M, Vega 10 or Vega 20.
OTHER_PRODUCTS = {
    "gfx900": ["Vega Frontier Edition", "WX 9100"],
    "gfx950": ["MI350P"],
    "gfx1010": ["RX 5600", "RX 5700M", "W5700", "W5700X"],
    "gfx1011": ["V520", "V540"],
    "gfx1012": ["RX 5300", "RX 5300M", "RX 5500", "RX 5500M", "W5500", "W5500M"],
    "gfx1030": ["W6800X", "W6900X"],
    "gfx1031": ["RX 6700", "RX 6700M", "RX 6800M", "RX 6850M XT"],
    "gfx1032": ["RX 6600 LE", "RX 6600M", "RX 6600S", "RX 6650M", "RX 6650M XT", "RX 6700S", "RX 6800S", "W6600M"],
    "gfx1034": ["RX 6300", "RX 6300M", "RX 6450M", "RX 6500", "RX 6500M", "RX 6550M", "W6300", "W6400", "W6500M"],
    "gfx1035": ["660M"],
    "gfx1100": ["RX 7900M", "W7900D"],
    "gfx1101": ["RX 7700", "RX 7800M"],
    "gfx1102": ["RX 7400", "RX 7600M", "RX 7600M XT", "RX 7600S", "RX 7650 GRE", "RX 7700S", "W7400"],
    "gfx1103": ["740M"],
    "gfx1150": ["Ryzen 9 365", "Ryzen 9 HX 370", "Ryzen 9 HX 375"],
    "gfx1151": ["8040S", "8065S", "Ryzen Max 380", "Ryzen Max 385", "Ryzen Max 388", "Ryzen Max 390", "Ryzen Max 392", "Ryzen Max 395"],
    "gfx1152": ["860M", "Krackan Point", "Ryzen 7 350"],
    "gfx1153": ["820M"],
    "gfx1200": ["RX 9060 XT LP"],
    "gfx1201": ["R9600D", "R9700S"],
}

# The chips' code names, as lspci gives them.
CHIPS = {
    "gfx908": ["Arcturus"],
    "gfx90a": ["Aldebaran"],
    "gfx90c": ["Barcelo", "Cezanne", "Lucienne", "Renoir"],
    "gfx1010": ["Navi 10"],
    "gfx1011": ["Navi 12"],
    "gfx1012": ["Navi 14"],
    "gfx1030": ["Navi 21"],
    "gfx1031": ["Navi 22"],
    "gfx1032": ["Navi 23"],
    "gfx1033": ["Van Gogh"],
    "gfx1034": ["Navi 24"],
    "gfx1035": ["Rembrandt"],
    "gfx1036": ["Granite Ridge", "Raphael"],
    "gfx1100": ["Navi 31"],
    "gfx1101": ["Navi 32"],
    "gfx1102": ["Navi 33"],
    "gfx1103": ["Hawk Point", "HawkPoint1", "HawkPoint2", "Phoenix", "Phoenix1", "Phoenix2"],
    "gfx1150": ["Strix"],
    "gfx1151": ["Strix Halo"],
    "gfx1152": ["Krackan"],
    "gfx1153": ["Krackan2"],
    "gfx1200": ["Navi 44"],
    "gfx1201": ["Navi 48"],
}
