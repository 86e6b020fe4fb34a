"""What the known packages rest on: the GPUs that a project supports, and the torch of an extension."""

load("@bazel_skylib//lib:unittest.bzl", "analysistest", "asserts")
load("@bazel_skylib//rules:write_file.bzl", "write_file")
load("//rules_rocm:defs.bzl", "RocmWheelInfo", "rocm_wheel")
load("//rules_rocm/private/rules:torch_deps.bzl", "torch_deps")  # buildifier: disable=bzl-visibility

_SETTINGS = {str(Label("//config:gfx")): "gfx942:xnack-, RX 9070 XT"}

def _refused_impl(ctx):
    env = analysistest.begin(ctx)
    asserts.expect_failure(env, ctx.attr.message)
    return analysistest.end(env)

def _accepted_impl(ctx):
    env = analysistest.begin(ctx)
    asserts.true(env, RocmWheelInfo in analysistest.target_under_test(env))
    return analysistest.end(env)

def _wheels_impl(ctx):
    env = analysistest.begin(ctx)
    info = analysistest.target_under_test(env)[RocmWheelInfo]
    for wheels in (info.wheels, info.finished, info.summaries):
        asserts.equals(env, ctx.attr.wheels, sorted([file.basename.removesuffix("-py3-none-any.whl") for file in wheels.to_list()]))
    return analysistest.end(env)

package_refused_test = analysistest.make(_refused_impl, expect_failure = True, attrs = {"message": attr.string()}, config_settings = _SETTINGS)
package_accepted_test = analysistest.make(_accepted_impl, config_settings = _SETTINGS)
torch_wheels_test = analysistest.make(_wheels_impl, attrs = {"wheels": attr.string_list()})

def _wheels(name, stems):
    for stem in stems:
        write_file(name = stem, out = stem + "-py3-none-any.whl", tags = ["manual"])
    native.filegroup(name = name, srcs = stems, tags = ["manual"])

def packages_tests(name):
    """Declares the tests, and the targets that they analyse.

    Args:
      name: the prefix of the tests' names.
    """
    for case, gpus in {"both_gpus": ["gfx942", "gfx1201"], "misspelt_gpu": ["gfx924"]}.items():
        rocm_wheel(name = case, srcs = ["project/pyproject.toml"], supported_gpus = gpus, tags = ["manual"])
    package_accepted_test(name = name + "_supported", target_under_test = ":both_gpus")
    package_refused_test(name = name + "_misspelt", target_under_test = ":misspelt_gpu.gpus.flag", message = "\"gfx924\" in `supported_gpus` is not a GPU target")
    rocm_wheel(name = "one_gpu", srcs = ["project/pyproject.toml"], supported_gpus = ["gfx942"], tags = ["manual"])
    package_refused_test(name = name + "_unsupported", target_under_test = ":one_gpu.gpus.flag", message = ":one_gpu cannot be built for gfx1201. Give --//config:gfx only")

    package_refused_test(name = name + "_no_torch", target_under_test = "//rules_rocm/private/pytorch:chosen_torch", message = "add --//config:torch=//wheels:torch")
    _wheels("locked_torch", ["torch-2.9", "MarkupSafe-2", "triton_rocm-3"])
    _wheels("further", ["einops-1", "markupsafe-3", "triton-4"])
    torch_deps(name = "prebuilt_torch", torch = ":locked_torch", packages = [":further"], tags = ["manual"])
    torch_wheels_test(name = name + "_torch_first", target_under_test = ":prebuilt_torch", wheels = ["MarkupSafe-2", "einops-1", "torch-2.9", "triton_rocm-3"])
    rocm_wheel(name = "extension", srcs = ["project/pyproject.toml"], deps = [":prebuilt_torch"], tags = ["manual"])
    package_accepted_test(name = name + "_extension", target_under_test = ":extension")
    torch_deps(name = "not_torch", torch = ":further", tags = ["manual"])
    package_refused_test(name = name + "_not_torch", target_under_test = ":not_torch", message = ":further holds no wheel of torch")
