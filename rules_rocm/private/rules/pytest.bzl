"""The rule behind rocm_wheel_test."""

load("//rules_rocm/private:providers.bzl", "RocmRunInfo", "RocmWheelInfo")
load(":command.bzl", "IN_ROOTFS_ATTRS", "python_request", "run_step", "short_paths")
load(":toolchain.bzl", "TOOLCHAIN_TYPE")

_NOT_COLLECTED = ("__init__.py", "conftest.py")

def _wheel_pytest_test_impl(ctx):
    collected = [file.short_path for file in ctx.files.srcs if file.basename not in _NOT_COLLECTED]
    if not collected:
        fail("{}: `srcs` holds no file of tests. Name some, as in glob([\"tests/*.py\"]).".format(ctx.label))
    tested = ctx.attr.wheel_python[RocmRunInfo]
    wheels = depset(transitive = [tested.wheels] + [dep[RocmWheelInfo].finished if RocmWheelInfo in dep else dep.files for dep in ctx.attr.deps])
    python, python_files = python_request(ctx, dependencies = ctx.attr.deps, tools = [ctx.attr.wheel_python], wheels = wheels, gfx = tested.gfx)
    spare = [tested.for_imports, ctx.attr._pytest.files]
    files = depset(ctx.files.srcs + ctx.files.data)
    request = {
        "collected": collected,
        "env": ctx.attr.env,
        "files": short_paths(files),
        "python": python,
        "spare_wheels": [path for each in spare for path in short_paths(each)],
    }

    # Bazel's sandbox would hide the cache folder and the GPUs, and a remote worker has neither.
    where = testing.ExecutionInfo({"no-remote-exec": "1", "no-sandbox": "1"})
    return run_step(ctx, "sandbox.testing.run_pytest", request, [python_files, files] + spare) + [where]

wheel_pytest_test = rule(
    doc = "pytest in the locked build environment, with a wheel and its dependencies installed.",
    implementation = _wheel_pytest_test_impl,
    test = True,
    toolchains = [TOOLCHAIN_TYPE],
    attrs = IN_ROOTFS_ATTRS | {
        "data": attr.label_list(allow_files = True),
        "deps": attr.label_list(allow_files = [".whl"], providers = [[RocmWheelInfo], []]),
        "env": attr.string_dict(),
        "srcs": attr.label_list(allow_files = [".py"]),
        "wheel_python": attr.label(mandatory = True, providers = [RocmRunInfo], doc = "The wheel's `.python` target."),
        "_code": attr.label(default = Label("//drivers:sandbox.testing")),
        "_pytest": attr.label(default = Label("@rocm_packages_pytest")),
    },
)
