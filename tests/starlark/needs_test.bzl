"""Whether a build has what its source tree asks for."""

load("@bazel_skylib//lib:unittest.bzl", "asserts", "unittest")
load("//rules_rocm/private:needs.bzl", "needs_error", "versions_of_wheels")  # buildifier: disable=bzl-visibility

_VERSIONS = versions_of_wheels(["Scikit_Build_Core-1.0.3-py3-none-any.whl", "nanobind-2.10.2-py3-none-any.whl", "triton"]) | {
    "Clang": "19",
    "Python": "3.14t",
    "torch": "2.15.0a0",
}
_MET = ["scikit-build-core >= 1", "nanobind == 2.10.2.0", "nanobind >= 2.9", "torch >= 2.15", "wheel", "GCC >= 99", "Python <= 3.14", "Python >= 3.14.1", "Python < 3.14.5"]
_UNMET = {
    "Clang >= 20": "and has Clang 19. Use a newer ROCm",
    "Python < 3.14": "and has Python 3.14t. Change --//config:python.",
    "lit": "requires lit, and does not have it. Lock a revision",
    "nanobind == 2.10": "and has nanobind 2.10.2. Lock a revision",
    "torch < 2.15": "Use revisions of torch and vision that go together",
}

def _needs_impl(ctx):
    env = unittest.begin(ctx)
    asserts.equals(env, None, needs_error("vision", _MET, _VERSIONS, follows_torch = True))
    asserts.equals(env, None, needs_error("pytorch", ["astunparse"], _VERSIONS, follows_torch = False))
    for need, message in _UNMET.items():
        asserts.true(env, message in (needs_error("vision", _MET + [need], _VERSIONS, follows_torch = True) or ""), need)
    return unittest.end(env)

needs_test = unittest.make(_needs_impl)
