"""Declares the wheels of the packages that build by name."""

load("@rocm_toolchains//:labels.bzl", "extension_label")
load("//drivers:rocm_wheels/base/known_packages.bzl", "KNOWN_PACKAGES")
load(":torch_deps.bzl", "rocm_torch_deps")
load(":wheel.bzl", "rocm_wheel")

def known_wheels(name = None):
    """Declares a public, manual rocm_wheel for each entry of the table, under the entry's name.

    Args:
      name: unused. buildifier expects it of a macro.
    """
    for package, entry in KNOWN_PACKAGES.items():
        deps = [extension_label("@rocm_requirements_" + package)]
        if entry.get("needs_torch"):
            rocm_torch_deps(name = package + ".deps", packages = deps)
            deps = select({Label("//rules_rocm/private/pytorch:torch_is_chosen"): [package + ".deps"]})
        attributes = entry.get("attributes", {})
        rocm_wheel(
            name = package,
            archive = extension_label("@rocm_sdist_" + package),
            patches = [Label("//third_party/packages/{}:{}".format(package, patch)) for patch in entry.get("patches", [])],
            tags = ["manual"],
            visibility = ["//visibility:public"],
            deps = deps,
            **(attributes | {"requires": attributes.get("requires", []) + entry.get("import_requires", [])})
        )
