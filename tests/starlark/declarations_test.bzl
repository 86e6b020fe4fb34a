"""Mistakes in locks and in wheels' declarations."""

load("@bazel_skylib//lib:unittest.bzl", "asserts", "unittest")
load("//drivers:rocm_wheels/stacks/lock_checks.bzl", "lock_error")
load("//rules_rocm/private:debian_stack.bzl", "rootfs_layers")  # buildifier: disable=bzl-visibility
load("//rules_rocm/private:wheel.bzl", "declaration_error")  # buildifier: disable=bzl-visibility
load("//rules_rocm/private/rules:sources.bzl", "locked_info")  # buildifier: disable=bzl-visibility

_PACKAGE = {"name": "hipcc", "path": "pool/hipcc.deb", "sha256": "a" * 64, "suite": "sid", "unpacked_kib": 1, "version": "1"}

def _layer(needs = "", **changes):
    return {"links": {}, "needs": needs, "packages": [_PACKAGE | changes]}

def _lock(**changes):
    return {
        "architecture": "amd64",
        "format": 1,
        "layers": {"above": _layer("math"), "compiler": _layer(**changes), "driver": _layer(), "math": _layer("compiler"), "pip": _layer("driver"), "repair": _layer("driver"), "sccache": _layer("driver"), "system": _layer()},
        "snapshots": {"sid": ["20260101T000000Z"]},
        "sources": {},
        "versions": {"llvm": "21", "python": "3.13", "rocm": "6.4.3"},
    }

def _assert_says(env, message, error):
    asserts.true(env, message in (error or ""), "wanted \"{}\" in: {}".format(message, error))

def _locks_impl(ctx):
    env = unittest.begin(ctx)
    asserts.equals(env, None, lock_error(_lock(), "debian"))
    asserts.equals(env, None, lock_error(_lock(note = "ours") | {"note": "ours"}, "debian"))
    asserts.equals(env, ["compiler", "math", "above"], rootfs_layers(_lock()))
    for lock, message in [
        (None, "not a JSON object"),
        (_lock() | {"format": 2}, "format is 2, and this rules_rocm reads format 1"),
        (_lock() | {"layers": {}}, "layers.compiler is missing"),
        (_lock() | {"sources": {"pytorch": 3}}, "sources.pytorch is 3, not a list"),
        (_lock() | {"versions": {"llvm": "new", "python": "3.13", "rocm": "6.4.3"}}, "versions.llvm is \"new\""),
        (_lock(sha256 = ""), "layers.compiler.packages[hipcc].sha256"),
        (_lock(sha256 = "a" * 30 + "g" + "a" * 33), "layers.compiler.packages[hipcc].sha256"),
        (_lock(path = "http://elsewhere/hipcc.deb"), "not a path inside a mirror"),
        (_lock(suite = "forky"), "\"forky\", which has no snapshots"),
        (_lock(unpacked_kib = "1"), "[hipcc].unpacked_kib is \"1\", not a whole number"),
        (_lock(needs = "mth"), "the layer compiler needs \"mth\""),
    ]:
        _assert_says(env, message, lock_error(lock, "debian"))
    return unittest.end(env)

def _wheels_impl(ctx):
    env = unittest.begin(ctx)
    sound = {"env": {"FORCE_CUDA": "1"}, "gpu_libraries": [], "layers": ["math"]}
    asserts.equals(env, None, declaration_error(**sound))
    asserts.equals(env, None, declaration_error(**(sound | {"gpu_libraries": None, "layers": ["hipblas", "rocrand"]})))
    for change, message in [
        ({"gpu_libraries": "a.so"}, "`gpu_libraries` is \"a.so\""),
        ({"layers": ["maths"]}, "Did you mean math?"),
        ({"env": {"PYTORCH_ROCM_ARCH": "gfx900"}}, "--//config:gfx alone decides"),
        ({"env": {"MAX_JOBS": "64"}}, "ROCM_WHEELS_JOBS"),
        ({"env": {"A=1": ""}}, "not a variable's name"),
    ]:
        _assert_says(env, message, declaration_error(**(sound | change)))
    return unittest.end(env)

def _origins_impl(ctx):
    env = unittest.begin(ctx)
    for repository, origin in {"ROCm/jax": "ROCm/jax", "file:///home/me/jax": "a local repository", "https://example.org/jax": "https://example.org/jax"}.items():
        info = locked_info({"commit": "c0ffee", "repository": repository})
        asserts.equals(env, origin + " at c0ffee", info["origin"])
        _assert_says(env, repository, info["description"])
    return unittest.end(env)

origins_test = unittest.make(_origins_impl)
locks_test = unittest.make(_locks_impl)
wheels_test = unittest.make(_wheels_impl)

def declarations_tests(name):
    unittest.suite(name, locks_test, origins_test, wheels_test)
