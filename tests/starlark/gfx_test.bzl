"""GPU names as people write them."""

load("@bazel_skylib//lib:unittest.bzl", "asserts", "unittest")
load("//drivers:rocm_wheels/base/gpu_table.bzl", "FAMILIES", "PROCESSORS", "PRODUCTS")
load("//rules_rocm/private:gfx.bzl", "parse_gfx")  # buildifier: disable=bzl-visibility

_LLVM = 21
_PAIR = ["gfx942", "gfx950"]

_ACCEPTED = {
    "\"gfx942;gfx950\"": _PAIR,
    "03:00.0 VGA compatible controller: Advanced Micro Devices, Inc. [AMD/ATI] Navi 31 [Radeon RX 7900 XT/7900 XTX] (rev c8)": ["gfx1100"],
    "AMD Instinct™ MI300A Accelerator": ["gfx942"],
    "AMD Radeon 8060S Graphics": ["gfx1151"],
    "AMD Instinct MI300X": ["gfx942"],
    "AMD Radeon RX 7900 XTX gfx942": ["gfx1100", "gfx942"],
    "GFX1102": ["gfx1102"],
    "GFX90A:XNACK-:SRAMECC+": ["gfx90a:sramecc+:xnack-"],
    "MI300X": ["gfx942"],
    "MI300X MI355X": _PAIR,
    "MI300X:xnack+": ["gfx942:xnack+"],
    "Radeon AI PRO R9700": ["gfx1201"],
    "['gfx950', 'gfx942']": _PAIR,
    "gfx103X-igpu": ["gfx1033", "gfx1035", "gfx1036"],
    "gfx110X": ["gfx1100", "gfx1101", "gfx1102", "gfx1103"],
    "gfx110X-dgpu": ["gfx1100", "gfx1101", "gfx1102"],
    "gfx120x-ALL": ["gfx1200", "gfx1201"],
    "gfx9-4-generic GFX11-GENERIC": ["gfx11-generic", "gfx9-4-generic"],
    "gfx90a:xnack- gfx90a:xnack+": ["gfx90a:xnack+", "gfx90a:xnack-"],
    "gfx942\tgfx950\r\n": _PAIR,
    "gfx942 gfx950": _PAIR,
    "gfx942,,gfx950,gfx942;": _PAIR,
    "gfx942,gfx950": _PAIR,
    "gfx942;gfx950": _PAIR,
    "gfx94X": ["gfx942"],
    "gfx94X-dcgpu,gfx950-dcgpu": _PAIR,
    "gfx950, gfx942": _PAIR,
    "gfx950:sramecc+": ["gfx950:sramecc+"],
    "rx7900xt, 7900-XTX": ["gfx1100"],
}

_REFUSED = {
    "": "no GPU is named",
    " ,; ": "no GPU is named",
    "942": "Did you mean gfx942?",
    "AMD": "\"AMD\" is not a known GPU",
    "MI300Z": "\"MI300Z\" is not a known GPU. Give targets",
    "RX 7900 XTY": "\"RX 7900 XTY\" is not a known GPU. Give targets",
    "dcgpu-all": "gfx1250 (from \"dcgpu-all\") needs LLVM 22",
    "gfx1100:xnack+": "gfx1100 has no feature \"xnack\"",
    "gfx1201X": "gfx1201 or gfx120X?",
    "gfx1250": "needs LLVM 22, and this stack has LLVM 21",
    "gfx90a,gfx90a:xnack+": "gfx90a and gfx90a:xnack+ cannot share a build",
    "gfx90a:xnack": "Did you mean gfx90a:xnack+ or gfx90a:xnack-?",
    "gfx90a:xnack+:xnack-": "must give xnack one sign",
    "gfx90a:xnak+": "It has sramecc and xnack",
    "gfx924": "Did you mean gfx942? ",
    "gfx94": "\"gfx94\" is not a known GPU",
    "gfx942,$(id)": "\"$(id)\" is not a known GPU",
    "gfx942," * 1000: "over the limit of 4096",
    "native": "would let this machine decide",
}

def _accepted_impl(ctx):
    env = unittest.begin(ctx)
    for text, targets in _ACCEPTED.items():
        parsed = parse_gfx(text, _LLVM)
        asserts.equals(env, (None, targets), (parsed.error, parsed.targets), text)
    asserts.equals(env, ["gfx120X stands for gfx1200, gfx1201"], parse_gfx("gfx120X GFX942", _LLVM).expansions)
    return unittest.end(env)

def _refused_impl(ctx):
    env = unittest.begin(ctx)
    for text, message in _REFUSED.items():
        error = parse_gfx(text, _LLVM).error or ""
        asserts.true(env, message in error, "{} gave: {}".format(text[:40], error))
    return unittest.end(env)

def _whole_table_impl(ctx):
    env = unittest.begin(ctx)
    for processor in PROCESSORS:
        asserts.equals(env, [processor], parse_gfx(processor.upper(), 99).targets)
    for processor, products in PRODUCTS.items():
        for product in products:
            asserts.equals(env, [processor], parse_gfx(product, 99).targets, product)
    for family, kinds in FAMILIES.items():
        for kind, members in kinds.items():
            asserts.equals(env, members, parse_gfx(family + "-" + kind, 99).targets)
    return unittest.end(env)

accepted_test = unittest.make(_accepted_impl)
refused_test = unittest.make(_refused_impl)
whole_table_test = unittest.make(_whole_table_impl)

def gfx_tests(name):
    unittest.suite(name, accepted_test, refused_test, whole_table_test)
