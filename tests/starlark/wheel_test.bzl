"""What rocm_wheel would do. No compiler runs."""

load("@bazel_skylib//lib:unittest.bzl", "analysistest", "asserts")
load("//rules_rocm:defs.bzl", "rocm_wheel", "rocm_wheel_test")

_SETTINGS = {str(Label("//config:gfx")): "gfx950, MI300X"}

_AUDITED_ATTRS = {"gpu_libraries": attr.string_list(), "validations": attr.string_list()}

def _request(env):
    return json.decode([action.content for action in analysistest.target_actions(env) if action.mnemonic == "FileWrite" and not action.outputs.to_list()[0].basename.endswith(".whole.json")][0])

def _build_request_impl(ctx):
    env = analysistest.begin(ctx)
    request = _request(env)
    asserts.equals(env, ["gfx942", "gfx950"], request["gfx"])
    asserts.equals(env, {"ARCHS": "gfx942,gfx950", "TEXT": "$(id) '$HOME'"}, request["env"])
    asserts.equals(env, {"cmake.define.GPUS": "gfx942;gfx950"}, request["config_settings"])
    asserts.equals(env, ["plain.unaudited.zip"], [path.rpartition("/")[2] for path in request["wheels"]])
    asserts.equals(env, "bubblewrap", request["rootfs"]["isolation"])

    # The packages are inputs, so a change to the compiler, linker or bitcode is a new action key.
    inputs = [file.basename.partition("_")[0] for file in analysistest.target_under_test(env)[OutputGroupInfo].inputs.to_list()]
    for package in ["clang-22", "lld-22", "rocm-device-libs-22"]:
        asserts.true(env, package in inputs, package)
    asserts.false(env, "librocblas5" in inputs, "a small project must not fetch the math libraries")
    return analysistest.end(env)

def _prepare_request_impl(ctx):
    env = analysistest.begin(ctx)
    request = _request(env)
    asserts.equals(env, ["kernel.hip", "pyproject.toml", "vendor/test.bzl"], sorted(request["files"]))
    asserts.false(env, "gfx9" in json.encode(request), "preparing source must not see the GPU list")
    return analysistest.end(env)

def _placeholders_impl(ctx):
    env = analysistest.begin(ctx)
    inputs = [file.basename for file in analysistest.target_under_test(env)[OutputGroupInfo].inputs.to_list()]
    asserts.true(env, "pyproject.toml" in inputs)
    asserts.false(env, "module.py" in inputs, "an edit to a copy-only file must not prepare the source again")
    return analysistest.end(env)

def _audited_impl(ctx):
    env = analysistest.begin(ctx)
    target = analysistest.target_under_test(env)
    audit = [action for action in analysistest.target_actions(env) if action.mnemonic == "RocmFinishWheel"][0]
    validations = [file.basename for file in target[OutputGroupInfo]._validation.to_list()]
    asserts.equals(env, ctx.attr.validations, validations)
    wheel = ["plain.audit.json", "plain.unchecked.name", "plain.unchecked.zip"] if "plain.imports.txt" in validations else ["plain", "plain.audit.txt"]
    asserts.equals(env, sorted(wheel + ["plain.summary.json"]), sorted([file.basename for file in audit.outputs.to_list()]))
    (folder,) = target[DefaultInfo].files.to_list()
    (last,) = [action for action in analysistest.target_actions(env) if folder in action.outputs.to_list()]
    asserts.true(env, ctx.attr.validations[-1] in [file.basename for file in last.outputs.to_list()], "the last check fills the folder")
    asserts.equals(env, ctx.attr.gpu_libraries, _request(env)["gpu_libraries"])
    return analysistest.end(env)

def _refused_impl(ctx):
    env = analysistest.begin(ctx)
    asserts.expect_failure(env, ctx.attr.message)
    return analysistest.end(env)

build_request_test = analysistest.make(_build_request_impl, config_settings = _SETTINGS)
prepare_request_test = analysistest.make(_prepare_request_impl, config_settings = _SETTINGS)
placeholders_test = analysistest.make(_placeholders_impl)
audited_without_gpu_list_test = analysistest.make(_audited_impl, attrs = _AUDITED_ATTRS)
audited_while_developing_test = analysistest.make(_audited_impl, attrs = _AUDITED_ATTRS, config_settings = {str(Label("//config:develop")): True})
refused_test = analysistest.make(_refused_impl, expect_failure = True, attrs = {"message": attr.string()})

def wheel_tests(name):
    """Declares the tests, and the wheels that they analyse.

    Args:
      name: the prefix of the tests' names.
    """
    project = ["project/pyproject.toml", "project/kernel.hip"]
    rocm_wheel(name = "plain", srcs = project, gpu_libraries = [], tags = ["manual"])
    rocm_wheel(
        name = "full",
        srcs = project,
        config_settings = {"cmake.define.GPUS": "$(GFX_SEMICOLONS)"},
        env = {"ARCHS": "$(GFX_COMMAS)", "TEXT": "$(id) '$HOME'"},
        extra_files = {"wheel_test.bzl": "vendor/test.bzl"},
        gpu_libraries = ["a.so"],
        tags = ["manual"],
        deps = [":plain"],
    )
    build_request_test(name = name + "_build_request", target_under_test = ":full.build_request")
    prepare_request_test(name = name + "_prepare_request", target_under_test = ":full.prepare_request")
    rocm_wheel(name = "copying", srcs = project + ["project/module.py"], copy_only = ["project/module.py"], gpu_libraries = [], tags = ["manual"])
    placeholders_test(name = name + "_held_back", target_under_test = ":copying.prepare_request")
    audited_without_gpu_list_test(name = name + "_audited", target_under_test = ":plain", validations = ["plain.audit.txt", "plain.imports.txt"])
    audited_while_developing_test(name = name + "_developing", target_under_test = ":plain", validations = ["plain.audit.txt"])
    refused_test(name = name + "_no_gpu_list", target_under_test = "//config:targets", message = "--//config:gfx: no GPU is named")
    rocm_wheel_test(name = "no_tests", srcs = [], wheel = ":plain", tags = ["manual"])
    refused_test(name = name + "_no_tests", target_under_test = ":no_tests", message = "`srcs` holds no file of tests")

    for case, attributes, message in [
        ("no_project", {"srcs": project[1:]}, "holds no pyproject.toml or setup.py"),
        ("outside", {"srcs": project + ["wheel_test.bzl"]}, "lies outside the project's folder"),
        ("not_python", {"copy_only": project[1:], "srcs": project}, "kernel.hip in `copy_only` is not a .py file of `srcs`"),
        ("not_a_source", {"copy_only": ["project/module.py"], "srcs": project}, "module.py in `copy_only` is not a .py file"),
        ("escape", {"extra_files": {"wheel_test.bzl": "../a"}, "srcs": project}, "is not a place in the project"),
    ]:
        rocm_wheel(name = case, gpu_libraries = [], tags = ["manual"], **attributes)
        refused_test(name = name + "_" + case, target_under_test = case + ".prepare_request", message = message)
