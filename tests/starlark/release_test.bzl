"""A release's cells, and the stamps of its channels."""

load("@bazel_skylib//lib:unittest.bzl", "analysistest", "asserts", "unittest")
load("//rules_rocm/private:matrix.bzl", "read_matrix")  # buildifier: disable=bzl-visibility
load("//rules_rocm/private:providers.bzl", "RocmStampInfo")  # buildifier: disable=bzl-visibility
load("//rules_rocm/private:settings.bzl", "parse_commit", "parse_date")  # buildifier: disable=bzl-visibility

_STAMP = "//rules_rocm/private:stamp"
_DECLARATION = {"exclude": [], "families": ["gfx94X", "gfx1151"], "pythons": ["3.11", "3.13"], "systems": ["linux"], "wheels": ["a", "b"]}

def _read(**changes):
    return read_matrix(locked_pythons = ["3.13", "3.11"], **(_DECLARATION | changes))

def _listed(stack = "debian", **changes):
    return [" ".join([entry.system, entry.family, entry.python] + entry.wheels) for entry in _read(**changes).entries if entry.stack == stack]

def _entries_impl(ctx):
    env = unittest.begin(ctx)
    whole = ["linux gfx94X 3.11 a b", "linux gfx94X 3.13 a b", "linux gfx1151 3.11 a b", "linux gfx1151 3.13 a b"]
    asserts.equals(env, whole, _listed())
    asserts.equals(env, whole, _listed(pythons = ["cp311", "3.11", "python3.13"], systems = ["Linux"], wheels = ["a", "b", "a"]))
    asserts.equals(env, whole[1::2], _listed(pythons = None))
    asserts.equals(env, whole[1:], _listed(exclude = {"family": "GFX94x", "python": "311"}))
    asserts.equals(env, whole[1::2], _listed(exclude = [{"python": "3.11", "stack": "debian"}]))
    asserts.equals(env, whole, _listed("therock", exclude = [{"python": "3.11", "stack": "debian"}]))
    exclude = [{"family": "gfx94X", "system": "windows"}, {"system": "windows", "wheel": ["b"]}]
    asserts.equals(env, whole + ["windows gfx1151 3.11 a", "windows gfx1151 3.13 a"], _listed(systems = ["linux", "windows"], exclude = exclude))
    asserts.equals(env, {"mine": ["gfx1100", "gfx90a:xnack+"]}, _read(families = {"mine": "gfx90a:xnack+; RX 7900 XT"}).families)
    return unittest.end(env)

def _mistakes_impl(ctx):
    env = unittest.begin(ctx)
    for changes, message in [
        ({"wheels": []}, "`wheels` is []"),
        ({"wheels": "a"}, "Give a plain list of wheel targets"),
        ({"families": "gfx94X"}, "Give 1 to 64 GPU names"),
        ({"families": {"mine": ["gfx942"]}}, "Give 1 to 64 GPU names"),
        ({"families": {str(number): "gfx942" for number in range(65)}}, "Give 1 to 64 GPU names"),
        ({"families": ["gfx1201X"]}, "is not a known GPU. Did you mean"),
        ({"families": ["gfx94X", "gfx94x"]}, "has \"gfx94x\" twice"),
        ({"families": ["gfx90a:xnack+"]}, "families = {\"mine\": \"gfx90a:xnack+\"}"),
        ({"pythons": []}, "`pythons` is []"),
        ({"pythons": [3]}, "`pythons` is [3]"),
        ({"pythons": ["3.12"]}, "Give one of 3.13, 3.11"),
        ({"systems": ["linus"]}, "Did you mean"),
        ({"systems": ["windows"]}, "lacks gfx942. Add {\"family\": \"gfx94X\", \"system\": \"windows\"}"),
        ({"exclude": ["gfx94X"]}, "Give a list of entries"),
        ({"exclude": [{}]}, "Give a list of entries"),
        ({"exclude": [{"pyton": "3.11"}]}, "has the key \"pyton\". Did you mean"),
        ({"exclude": [{"family": "gfx942"}]}, "in `exclude`, `family` has \"gfx942\""),
        ({"exclude": [{"system": "linux"}]}, "leaves nothing to build"),
    ] + [({"families": {name: "gfx942"}}, "cannot name a family's folder") for name in ["", "../a", "a/b", "a.b", "-a", "a é b", "Matrix", "simple", "a" * 65]]:
        error = _read(**changes).error or ""
        asserts.true(env, message in error, "{}: {}".format(changes, error))
    return unittest.end(env)

def _stamp_parts_impl(ctx):
    env = unittest.begin(ctx)
    for text in ["20280229", " 2028-02-29\n", "2028/02/29", "2028.02.29"]:
        asserts.equals(env, ("20280229", None), parse_date(text), text)
    for text in ["today", "20260229", "21000229", "20261301", "20260100", "20260431", "2026-1-31", "31012026", "202601311", "2026-01/31", "00010101"]:
        asserts.true(env, "is not a date" in (parse_date(text)[1] or ""), text)
    asserts.equals(env, ("1a2b3c4d", None), parse_commit("1A2B3C4D" * 5 + "\n"))
    for text in ["HEAD", "1a2b3c", "1a2b3c4d-dirty", "1a2b g 3c4d", "a" * 65]:
        asserts.true(env, "is not a commit's ID" in (parse_commit(text)[1] or ""), text)
    return unittest.end(env)

def _stamp_impl(ctx):
    env = analysistest.begin(ctx)
    stamp = analysistest.target_under_test(env)[RocmStampInfo]
    asserts.equals(env, ctx.attr.expected, [stamp.channel, stamp.date, stamp.commit])
    return analysistest.end(env)

def _refused_impl(ctx):
    env = analysistest.begin(ctx)
    asserts.expect_failure(env, ctx.attr.message)
    return analysistest.end(env)

def _settings(**values):
    return {str(Label("//config:" + name)): value for name, value in values.items()}

def _stamp_test(channel):
    return analysistest.make(_stamp_impl, attrs = {"expected": attr.string_list()}, config_settings = _settings(channel = channel, commit = "1a2b3c4d5e", date = "2026-01-31"))

entries_test = unittest.make(_entries_impl)
mistakes_test = unittest.make(_mistakes_impl)
stamp_parts_test = unittest.make(_stamp_parts_impl)
dev_stamp_test = _stamp_test("dev")
nightly_stamp_test = _stamp_test("nightly")
release_stamp_test = _stamp_test("release")
undated_test = analysistest.make(_refused_impl, expect_failure = True, attrs = {"message": attr.string()}, config_settings = _settings(channel = "nightly"))

def release_tests(name):
    """Declares the tests.

    Args:
      name: the prefix of their names.
    """
    unittest.suite(name, entries_test, mistakes_test, stamp_parts_test)
    dev_stamp_test(name = name + "_dev", target_under_test = _STAMP, expected = ["dev", "20260131", "1a2b3c4d"])
    nightly_stamp_test(name = name + "_nightly", target_under_test = _STAMP, expected = ["nightly", "20260131", ""])
    release_stamp_test(name = name + "_release", target_under_test = _STAMP, expected = ["release", "", ""])
    undated_test(name = name + "_undated", target_under_test = _STAMP, message = "Add --//config:date=")
