"""What happens to a GPU target that torch supports and AOTriton does not (ROCm/TheRock#1925)."""

load("@bazel_skylib//lib:unittest.bzl", "asserts", "unittest")
load("//drivers:rocm_wheels/base/aotriton_table.bzl", "PACKS", "TRADE_NAMES")
load("//drivers:rocm_wheels/base/gpu_table.bzl", "PROCESSORS")
load("//rules_rocm/private:attention.bzl", "ALL_PROCESSORS", "aotriton_targets", "decide_attention")  # buildifier: disable=bzl-visibility

_MIXED = ["gfx1030", "gfx11-generic", "gfx1101", "gfx1152", "gfx1250", "gfx942:xnack+", "gfx942:xnack-"]

_SERVED = {
    "0.10b": ["gfx942"],
    "0.11.1b": ["gfx1101", "gfx942"],
    "0.11.2": ["gfx1101", "gfx1152", "gfx942"],
    "0.11.2b": ["gfx1101", "gfx1152", "gfx942"],
    "0.11.52b": ["gfx1101", "gfx1152", "gfx1250", "gfx942"],
    "0.9.2b": ["gfx1101", "gfx942"],
    "1.3.dev0": ["gfx1101", "gfx1152", "gfx1250", "gfx942"],
}

# Targets, torch, AOTriton and Triton; then the reason, and the way out when the setting is "on".
_WITHOUT = [
    (["gfx1030"], "2.9.1", "0.11b", True, "AOTriton 0.11b has no kernels for it", "Add one of gfx1100, "),
    (["gfx1103"], "2.9.1", "0.11b", True, "no kernels for it (0.11.1 has)", "--//config:gfx"),
    (["gfx11-generic"], "2.9.1", "0.11b", True, "generic targets", "--//config:gfx"),
    (["gfx1153"], "2.10.0", "0.11.2b", True, "it needs torch 2.11", "gfx1151, gfx1200"),
    (["gfx942"], "2.9.1", "", True, "no AOTriton", "Use a stack"),
    (["gfx942"], "2.9.1", "0.11b", False, "no Triton", "Use a stack"),
    (["gfx942"], "2.7.1", "0.10b", True, "torch 2.7.1 does not build with AOTriton 0.10b", "Lock AOTriton 0.9,"),
    (["gfx942"], "2.13.0a0", "0.11.1b", True, "does not build with", "Lock AOTriton 0.11.2 or later"),
    (["gfx942"], "2.6.0", "0.8b", True, "older than 0.9", "Lock a newer torch"),
    (["gfx942"], "main", "0.11b", True, "\"main\" cannot be read", "such as 2.9.1"),
    (["gfx942"], "2.9.1", "0..b", True, "\"0..b\" cannot be read", "such as 0.11.2b"),
]

def _holds(env, part, text):
    asserts.true(env, part in (text or ""), "expected {} in {}".format(repr(part), repr(text)))

def _served_impl(ctx):
    env = unittest.begin(ctx)
    for version, served in _SERVED.items():
        result = aotriton_targets(_MIXED, version)
        asserts.equals(env, (served, None), (result.served, result.error), version)
    asserts.equals(env, ["gfx1030", "gfx11-generic", "gfx1250"], aotriton_targets(_MIXED, "0.12b").unserved)
    _holds(env, "\"0.8.2b\" is older than 0.9", aotriton_targets(_MIXED, "0.8.2b").error)
    for version in ["", "main", "11"]:
        _holds(env, "is not a version", aotriton_targets(_MIXED, version).error)
    return unittest.end(env)

def _table_impl(ctx):
    env = unittest.begin(ctx)
    asserts.equals(env, sorted(PACKS), PACKS.keys())
    asserts.equals(env, [], [processor for processor in ALL_PROCESSORS if processor not in PROCESSORS])
    asserts.equals(env, sorted(TRADE_NAMES), aotriton_targets(ALL_PROCESSORS, "0.9.2b").served)
    return unittest.end(env)

def _with_attention_impl(ctx):
    env = unittest.begin(ctx)
    for setting in ["auto", "on"]:
        decision = decide_attention(setting, ["gfx1030", "gfx942:xnack+"], "2.9.1", "0.11b", True)
        asserts.equals(env, (True, ["gfx942"], None), (decision.on, decision.served, decision.error))
        asserts.equals(env, [
            "gfx1030: no flash and memory-efficient attention: AOTriton 0.11b has no kernels for it",
            "gfx942:xnack+: flash and memory-efficient attention from AOTriton 0.11b",
        ], decision.lines)
    asserts.equals(env, ["gfx1152"], decide_attention("on", ["gfx1152"], "2.11.0a0", "0.11.2b", True).served)
    asserts.true(env, decide_attention("on", ["gfx942"], "2.7.1", "0.9.2b", True).on)
    return unittest.end(env)

def _without_attention_impl(ctx):
    env = unittest.begin(ctx)
    for targets, torch, aotriton, has_triton, reason, way_out in _WITHOUT:
        decision = decide_attention("auto", targets, torch, aotriton, has_triton)
        asserts.equals(env, (False, [], None), (decision.on, decision.served, decision.error), reason)
        _holds(env, reason, decision.lines[0])
        for part in [reason, way_out, "flash_attention=auto"]:
            _holds(env, part, decide_attention("on", targets, torch, aotriton, has_triton).error)
    decision = decide_attention("auto", ["gfx942"], "2.14.0", "0.14.2", True, "needs FlyDSL")
    asserts.equals(env, (False, [], None), (decision.on, decision.served, decision.error))
    _holds(env, "attention: AOTriton 0.14.2 needs FlyDSL", decision.lines[0])
    _holds(env, "needs FlyDSL. Pin an AOTriton before 0.14", decide_attention("on", ["gfx942"], "2.14.0", "0.14.2", True, "needs FlyDSL").error)
    decision = decide_attention("off", ["gfx942"], "2.9.1", "0.11b", True)
    asserts.equals(env, (False, [], None), (decision.on, decision.served, decision.error))
    _holds(env, "flash_attention is off", decision.lines[0])
    _holds(env, "Give auto, on or off", decide_attention("maybe", ["gfx942"], "2.9.1", "0.11b", True).error)
    return unittest.end(env)

served_test = unittest.make(_served_impl)
table_test = unittest.make(_table_impl)
with_attention_test = unittest.make(_with_attention_impl)
without_attention_test = unittest.make(_without_attention_impl)

def attention_tests(name):
    unittest.suite(name, served_test, table_test, with_attention_test, without_attention_test)
