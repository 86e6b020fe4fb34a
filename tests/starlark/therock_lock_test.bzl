"""Mistakes in the locks of the therock and local stacks."""

load("@bazel_skylib//lib:unittest.bzl", "asserts", "unittest")
load("//drivers:rocm_wheels/stacks/lock_checks.bzl", "lock_error")

def _file(name, kind = "sdk-wheel"):
    return {"file": name, "kind": kind, "sha256": "a" * 64, "unpacked_kib": 1}

def _wheel(project):
    return _file("rocm_sdk_{}-7.13.0a1-py3-none-linux_x86_64.whl".format(project))

_SDK = {
    "compiler": [_file("rocm-7.13.0a1.tar.gz", "sdk-sdist"), _wheel("core"), _wheel("devel")],
    "devices": {"gfx942": [_wheel("device_gfx942")]},
    "family": "",
    "kind": "wheels",
    "llvm": 21,
    "math": [_wheel("libraries")],
    "targets": ["gfx942"],
    "version": "7.13.0a1",
}
_FAMILY = {"devices": {}, "family": "gfx94X-dcgpu", "math": [_wheel("libraries_gfx94x_dcgpu")]}
_TARBALL = {"compiler": [_file("therock-dist-linux-multiarch-7.13.0a1.tar.gz", "sdk-tarball")], "devices": {}, "kind": "tarball", "math": []}
_SUBMODULE = {"commit": "c" * 40, "path": "third_party/a", "repository": "https://other.test/a.git"}
_JSON = {"file": "include.zip", "kind": "json", "path": "v3/include.zip", "sha256": "d" * 64}
_SOURCE = {"commit": "b" * 40, "downloads": {"json": _JSON}, "ref": "main", "repository": "ROCm/triton", "submodules": [_SUBMODULE], "version": "3.5.0"}
_LOCAL = {"format": 1, "sources": {"triton": _SOURCE}, "stack": "local"}
_LOCK = _LOCAL | {"sdk": _SDK, "stack": "therock"}

def _sdk(**changes):
    return _LOCK | {"sdk": _SDK | changes}

def _math(**changes):
    return _sdk(math = [_wheel("libraries") | changes])

def _source(**changes):
    return _LOCK | {"sources": {"triton": _SOURCE | changes}}

def _therock_locks_impl(ctx):
    env = unittest.begin(ctx)
    for lock in [_LOCK, _LOCAL, _sdk(**_FAMILY), _sdk(**_TARBALL), _source(obstacle = "needs FlyDSL"), _source(repository = "git@other.test:a/b.git")]:
        asserts.equals(env, None, lock_error(lock, lock["stack"]))
    asserts.true(env, "a key in the lock is \"sdk\"" in lock_error(_LOCK | {"stack": "local"}, "local"))
    asserts.equals(env, None, lock_error(_LOCK | {"system": "windows"}, "therock", "windows"))
    asserts.true(env, "is for the system \"linux\"" in lock_error(_LOCK, "therock", "windows"))
    for lock, message in [
        (None, "not a JSON object"),
        (_source(obstacle = True), "sources.triton.obstacle is true, not text"),
        (_LOCK | {"format": 2}, "format is 2, and this rules_rocm reads format 1"),
        (_LOCAL, "the lock is of the stack \"local\""),
        (_LOCAL | {"stack": "therock"}, "sdk is missing"),
        (_LOCK | {"sources": {"tritn": _SOURCE}}, "Did you mean triton?"),
        (_LOCK | {"sources": {"triton": []}}, "sources.triton is [], not a table"),
        (_sdk(target = []), "Did you mean targets?"),
        (_sdk(kind = "debs"), "sdk.kind is \"debs\""),
        (_sdk(llvm = "21"), "sdk.llvm is \"21\", not a whole number"),
        (_sdk(llvm = 0), "not a major version"),
        (_sdk(version = ""), "sdk.version is \"\""),
        (_sdk(version = "7.13.0"), "version is 7.13.0, but rocm-7.13.0a1.tar.gz is of another"),
        (_sdk(version = "7.14.0", **_TARBALL), "is of another version"),
        (_sdk(targets = []), "sdk.targets is empty"),
        (_sdk(targets = [942]), "sdk.targets[0] is 942, not text"),
        (_sdk(targets = ["mi300"]), "not a processor"),
        (_sdk(targets = ["gfx942", "gfx950"]), "lacks the file of rocm-sdk-device-gfx950"),
        (_sdk(devices = _SDK["devices"] | {"gfx950": []}), "a key in sdk.devices is \"gfx950\""),
        (_sdk(devices = {"gfx942": 1}), "sdk.devices.gfx942 is 1, not a list"),
        (_sdk(compiler = _SDK["compiler"][:2]), "lacks the file of rocm-sdk-devel"),
        (_sdk(math = _SDK["math"] * 2), "is listed twice"),
        (_sdk(**(_FAMILY | {"family": "gfx950-dcgpu"})), "lacks the file of rocm-sdk-libraries-gfx950-dcgpu"),
        (_sdk(**(_TARBALL | {"compiler": []})), "has one file"),
        (_math(sha256 = "a" * 63), "x86_64.whl].sha256 is"),
        (_math(file = "../a.whl"), "not a plain file name"),
        (_math(file = "a/b.whl"), "not a plain file name"),
        (_math(kind = "deb"), "must be \"sdk-wheel\""),
        (_math(unpacked_kib = -1), "not zero or more"),
        (_source(commit = "main"), "sources.triton.commit is \"main\""),
        (_source(version = "new"), "sources.triton.version"),
        (_source(repository = "--quiet"), "not OWNER/NAME or a git URL"),
        (_source(repository = "../a"), "not OWNER/NAME or a git URL"),
        (_source(repository = "https://me:secret@other.test/a"), "holds a login"),
        (_source(submodules = [_SUBMODULE | {"path": "/a"}]), "not a relative path"),
        (_source(submodules = [_SUBMODULE | {"path": "a/../.."}]), "not a relative path"),
        (_source(submodules = [_SUBMODULE | {"commit": "C" * 40}]), "submodules[third_party/a].commit"),
        (_source(submodules = [_SUBMODULE] * 2), "is listed twice"),
        (_source(downloads = {"jsn": _JSON}), "Did you mean json?"),
        (_source(downloads = {"llvm": _JSON}), "downloads.llvm.kind is \"json\""),
        (_source(downloads = {"json": _JSON | {"path": "https://a.test/b"}}), "not a relative path"),
    ]:
        error = lock_error(lock, "therock")
        asserts.true(env, message in (error or ""), "wanted \"{}\" in: {}".format(message, error))
    return unittest.end(env)

therock_locks_test = unittest.make(_therock_locks_impl)

def therock_lock_tests(name):
    unittest.suite(name, therock_locks_test)
