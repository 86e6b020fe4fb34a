"""Declares the targets that build one library from Debian's source, and make it a layer of the build environment."""

load("//rules_rocm/private/rules:library.bzl", "built_layer")
load(":steps.bzl", "build_step", "prepare_step", "private_step")

def debian_library(name, *, layers = [], series = "debian/patches/series"):
    """Declares a layer that holds the library. It depends on neither the GPU list nor the Python.

    Args:
      name: one of LIBRARIES.
      layers: the labels of the layers that it is built on, beside the base.
      series: the list of Debian's patches in its source, or empty if it has none.
    """
    public = {"tags": ["manual"], "visibility": ["//visibility:public"]}
    step = private_step(public)
    subject = "the library " + name
    source = Label("@rocm_library_sources//:" + name)
    prepare_step(name, recipe = "library", common = step, archives = ["{}.archives".format(source)], series = series, wheel = subject)
    build_step(
        name,
        recipe = "library",
        outs = [".tar"],
        common = step,
        layers = layers,
        options = {"name": name},
        python = Label("@rocm_toolchains//:default_python"),
        source = name + ".prepared",
        wheel = subject,
    )
    built_layer(name = name, needs = layers, prefix = name + ".build", shared_across = ["gfx", "python"], source = source, **public)
