"""The settings that people type as free text."""

load("@bazel_skylib//lib:unittest.bzl", "asserts", "unittest")
load("//rules_rocm/private:settings.bzl", "parse_manylinux", "parse_python", "parse_version_suffix")  # buildifier: disable=bzl-visibility
load("//rules_rocm/private:windows.bzl", "system_error")  # buildifier: disable=bzl-visibility

def _python_impl(ctx):
    env = unittest.begin(ctx)
    locked = ["3.13", "3.11"]
    asserts.equals(env, ("3.13", None), parse_python("", locked))
    for text in ["3.11", "311", "cp311", "py311", " Python 3.11 ", "python3.11", "cpython-3.11", "3.11.2"]:
        asserts.equals(env, ("3.11", None), parse_python(text, locked), text)
    for text in ["3", "3.1", "3.12", "3.13t", "31.1", "python"]:
        asserts.true(env, "Give one of 3.11, 3.13" in (parse_python(text, locked)[1] or ""), text)
    for text in ["3.14t", "cp314t", "314T", "python3.14t", "3.14.1t"]:
        asserts.equals(env, ("3.14t", None), parse_python(text, ["3.14", "3.14t"]), text)
    asserts.equals(env, ("3.10", None), parse_python("310", ["3.13", "3.10"]))
    return unittest.end(env)

def _manylinux_impl(ctx):
    env = unittest.begin(ctx)
    for text in ["2_34", "2.34", " manylinux_2_34 ", "manylinux_2_34_x86_64", "Manylinux-2.34"]:
        asserts.equals(env, (34, None), parse_manylinux(text, 28), text)
    for text in ["", "34", "2_17", "2014", "manylinux2014", "2_3", "2_340", "3_34", "2_34_aarch64", "2_xx"]:
        asserts.true(env, "from 2_28 on" in (parse_manylinux(text, 28)[1] or ""), text)
    return unittest.end(env)

def _suffix_impl(ctx):
    env = unittest.begin(ctx)
    for text, rocm, local in [
        ("auto", "6.4.3", "rocm6.4.3"),
        ("AUTO", "7.13.0a20260630", "rocm7.13.0a20260630"),
        ("auto", "7.10.0.dev0+1a2b", "devrocm7.10.0.dev0.1a2b"),
        ("none", "7", ""),
        ("+My-Lab_1", "7", "my.lab.1"),
        ("lab", "7", "lab"),
    ]:
        asserts.equals(env, (local, None), parse_version_suffix(text, rocm))
    for text in ["+", "+a+b", "a..b", ".dev1+a", "a b c", "a/b", "é", "a" * 101]:
        asserts.true(env, "is not a local version" in (parse_version_suffix(text, "7")[1] or ""), text)
    return unittest.end(env)

def _system_impl(ctx):
    env = unittest.begin(ctx)
    sound = {"compile_cache": "off", "develop": False, "isolation": "none", "shards": 0, "stack": "therock"}
    asserts.equals(env, None, system_error(windows = True, **sound))
    of_linux = {"compile_cache": "sccache", "develop": True, "isolation": "host-bubblewrap", "shards": 4, "stack": "local"}
    asserts.equals(env, None, system_error(windows = False, **of_linux))
    for name, value in of_linux.items():
        asserts.true(env, "Pass --//config:{}=".format(name) in (system_error(windows = True, **(sound | {name: value})) or ""), name)
    return unittest.end(env)

system_test = unittest.make(_system_impl)
manylinux_test = unittest.make(_manylinux_impl)
python_test = unittest.make(_python_impl)
suffix_test = unittest.make(_suffix_impl)

def settings_tests(name):
    unittest.suite(name, manylinux_test, python_test, suffix_test, system_test)
