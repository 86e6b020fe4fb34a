"""What is built from JAX's lock and a checkout, and which locks are refused."""

load("@bazel_skylib//lib:unittest.bzl", "asserts", "unittest")
load("//drivers:rocm_wheels/building/jax/decide.bzl", "decide", "stock_wheel")
load("//drivers:rocm_wheels/stacks/jax_sdks.bzl", "sdk_error")
load("//drivers:rocm_wheels/stacks/lock_checks.bzl", "lock_error")

_HASH = "a" * 64

def _tree(generation, bazel = "7.4.1"):
    return {"bazel_version": bazel, "generation": generation, "version": "0.8.0"}

def _lock(generation, **changes):
    return {
        "bazel": {"packages": [{"path": "linux-64/bazel.conda", "sha256": _HASH}], "version": "7.4.1", "wanted": "7.4.1"},
        "downloads": [],
        "format": 1,
        "packages": [],
        "pythons": ["3.13"],
        "source": _tree(generation) | {"commit": "b" * 40 if generation else "", "ref": "main", "repository": "ROCm/jax"},
        "stock": [{"path": "jaxlib-0.8.0-cp313-cp313-manylinux_2_27_x86_64.whl", "sha256": _HASH}],
    } | changes

def _decide_impl(ctx):
    env = unittest.begin(ctx)
    for locked, checkout, expected in [
        ("current", None, (True, True, "top")),
        ("current", "in-tree", (False, True, "top")),
        ("current", "rocm-jax", (False, False, "stock")),
        ("", "current", (False, True, "top")),
        ("rocm-jax", None, (True, False, "stock")),
        ("rocm-jax", "rocm-jax", (False, False, "stock")),
        ("rocm-jax", "in-tree", (True, False, "checkout")),
    ]:
        decision = decide(_lock(locked), _tree(checkout) if checkout else None)
        asserts.equals(env, expected, (decision.is_locked, decision.builds_jaxlib, decision.jax))
    asserts.true(env, "pins no source" in decide(_lock(""), None).error)
    asserts.true(env, "needs Bazel 8.7.0, and its lock holds Bazel 7.4.1" in decide(_lock("current"), _tree("current", "8.7.0")).error)
    asserts.equals(env, (0, None), stock_wheel(_lock("current"), "jaxlib", "0.8.0", "3.13"))
    asserts.true(env, "no stock jaxlib 0.8.1" in stock_wheel(_lock("current"), "jaxlib", "0.8.1", "3.13")[1])
    return unittest.end(env)

def _stock_jaxlib_impl(ctx):
    env = unittest.begin(ctx)

    # These trees have no `plugin_numbers`, as in a lock of the first release.
    for version, rocm, is_stock, is_refused in [
        ("0.11.0", "10.1.0", True, True),
        ("0.11.0", "10.1.0", False, False),
        ("0.11.0", "7.13.0a20260630", True, False),
        ("0.11.1", "10.1.0", True, False),
    ]:
        error = sdk_error(_tree("current") | {"version": version}, "local", rocm, is_stock)
        asserts.true(env, "--//config:jaxlib=source" in (error or "") if is_refused else not error, str(error))
    return unittest.end(env)

def _lock_impl(ctx):
    env = unittest.begin(ctx)
    asserts.equals(env, [None, None], [lock_error(_lock(generation), "jax") for generation in ["current", ""]])
    for lock, message in [
        (None, "not a JSON object"),
        (_lock("current", format = 2), "format is 2"),
        (_lock("future"), "source.generation is \"future\""),
        (_lock("current", pythons = [3.13]), "pythons[0] is 3.13, not text"),
        (_lock("current", downloads = {}), "downloads is {}, not a list"),
        (_lock("current", downloads = [{"path": "a", "sha256": "abc"}]), "downloads[a].sha256 is \"abc\""),
        (_lock("current", stock = [{"path": "../a.whl", "sha256": _HASH}]), "not a file's name"),
    ]:
        error = lock_error(lock, "jax")
        asserts.true(env, message in error and "//wheels:jax.lock" in error, error)
    return unittest.end(env)

decide_test = unittest.make(_decide_impl)
lock_test = unittest.make(_lock_impl)
stock_jaxlib_test = unittest.make(_stock_jaxlib_impl)

def jax_tests(name):
    unittest.suite(name, decide_test, lock_test, stock_jaxlib_test)
