"""Declares the wheels of the packages that build by name."""

load("@rocm_toolchains//:labels.bzl", "extension_label")
load("//drivers:rocm_wheels/base/known_packages.bzl", "KNOWN_PACKAGES")
load(":torch_deps.bzl", "rocm_torch_deps")
load(":wheel.bzl", "rocm_wheel")

def known_wheel(name, *, patches = []):
    """Declares a public, manual rocm_wheel from an entry of the table.

    Args:
      name: the entry's, which the target gets too.
      patches: further ones, which are applied after the entry's.
    """
    entry = KNOWN_PACKAGES[name]
    deps = [extension_label("@rocm_requirements_" + name)]
    if entry.get("needs_torch"):
        rocm_torch_deps(name = name + ".deps", packages = deps)
        deps = select({Label("//rules_rocm/private/pytorch:torch_is_chosen"): [name + ".deps"]})
    attributes = entry.get("attributes", {})
    rocm_wheel(
        name = name,
        archive = extension_label("@rocm_sdist_" + name),
        patches = [Label("//third_party/packages/{}:{}".format(name, patch)) for patch in entry.get("patches", [])] + patches,
        tags = ["manual"],
        visibility = ["//visibility:public"],
        deps = deps,
        **(attributes | {"requires": attributes.get("requires", []) + entry.get("import_requires", [])})
    )
