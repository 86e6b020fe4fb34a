"""Declares a test of a built wheel."""

load("//rules_rocm/private/rules:pytest.bzl", "wheel_pytest_test")
load(":steps.bzl", "label_text", "settings_checked")
load(":windows.bzl", "HAS_ROOTFS")

def rocm_wheel_test(name, *, wheel, srcs, data = [], deps = [], env = {}, **kwargs):
    """Runs pytest against the installed wheel, under `bazel test`; see docs/guides/own-project.md#test-the-wheel.

    The tests run in the wheel's build environment, with no network, and get the machine's GPUs if it has any.

    Args:
      name: the target's name.
      wheel: the label of a wheel target, or of a set such as `//wheels:pytorch`. An `alias` does not work.
      srcs: the Python files from which pytest collects tests, and any `conftest.py`.
      data: further files that the tests read or import, and pytest's configuration file.
      deps: further wheels to install, as for `rocm_wheel`. pytest and the wheel's `import_deps` are always
        installed. If `deps` has another version of one of those packages, that version is installed instead.
      env: variables for the tests.
      **kwargs: attributes that all tests have, such as `size`, `tags` and `args`, which go to pytest.
    """
    if type(wheel) not in ("Label", "string") or str(wheel).endswith(".whl"):
        fail("{}: `wheel` is {}. Give the label of one `rocm_wheel`, as in \":wheel\".".format(label_text(name), repr(wheel)))
    label = native.package_relative_label(wheel)
    wheel_pytest_test(
        name = name,
        srcs = srcs,
        checked = settings_checked([HAS_ROOTFS]),
        data = data,
        env = env,
        # That target knows whether the wheel has a GPU list, and needs AMD's device packages.
        wheel_python = label.same_package_label(label.name + ".python"),
        deps = deps,
        **kwargs
    )
