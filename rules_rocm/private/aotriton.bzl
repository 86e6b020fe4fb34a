"""Declares AOTriton's targets: its library, the kernel images for each GPU, and the install prefix that joins them."""

load("//rules_rocm/private/rules:aotriton.bzl", "aotriton_images", "aotriton_prefix")
load("//rules_rocm/private/rules:gpu_targets.bzl", "for_each_processor")
load("//rules_rocm/private/rules:transitions.bzl", "shared_files")
load(":attention.bzl", "ALL_PROCESSORS")
load(":steps.bzl", "build_step", "downloads_of", "label_text", "of_source", "prepare_step", "private_step", "settings_checked")
load(":windows.bzl", "HAS_ROOTFS", "by_system")

_TARGETS = Label("//rules_rocm/private/pytorch:aotriton_targets")
_IS_USED = Label("//rules_rocm/private/pytorch:torch_uses_aotriton")
_COMPILED = str(Label("//rules_rocm/private/pytorch:aotriton_compiled"))
_ALL_COMPILED = str(Label("//rules_rocm/private/pytorch:aotriton_all_compiled"))

def rocm_aotriton(name, *, python_bindings = False, name_suffix = "", triton_wheel = None, cmake_args = [], **kwargs):
    """Builds the stack's AOTriton, for each requested GPU that AOTriton supports.

    The default output is a folder of headers, libraries and kernel images, as `cmake --install` lays them out.
    `NAME.images` is an archive of the kernel images, which you can build on Linux and give to a Windows build.
    With `triton_wheel` or `cmake_args` the images are always compiled; otherwise `--//config:aotriton_images` decides.

    Args:
      name: the target's name.
      python_bindings: whether to build the module `pyaotriton` too, into `lib`, without the few functions that
        need torch.
      name_suffix: letters, digits and `_`, added to the library's name and its C++ namespace, so that it can be
        loaded beside torch's copy. torch cannot link against it.
      triton_wheel: the `triton` wheel with which to compile the kernels. It must be for the stack's default Python.
        By default AOTriton's own `third_party/triton` is built, once for all targets.
      cmake_args: further CMake arguments, for both the library and the images. The rules refuse variables that they
        set themselves, such as `AOTRITON_TARGET_ARCH`, `AOTRITON_NOIMAGE_MODE` and `CMAKE_INSTALL_PREFIX`, and
        those that the attributes above control.
      **kwargs: attributes that all rules have, such as `visibility` and `tags`.
    """
    label = label_text(name)
    if type(cmake_args) != "list":
        fail("{}: `cmake_args` is {}. Give a list, as in [\"-DNAME=value\"].".format(label, repr(cmake_args)))
    step = private_step(kwargs)

    # Kernel images do not depend on the Python version, so the default Python builds them for all wheels.
    one_python = {
        "build_deps": [Label("@rocm_packages_build//:for_default_python")],
        "python": Label("@rocm_toolchains//:default_python"),
    }
    if not triton_wheel:
        triton = name + ".triton"
        prepare_step(triton, recipe = "triton", common = step, locked_source = "aotriton", wheel = label + "'s Triton")
        build_step(
            triton,
            recipe = "triton",
            outs = [".zip", ".name", ".json"],
            common = step,
            archives = downloads_of("aotriton"),
            needs_of = of_source("aotriton", "info"),
            options = {"folder": "third_party/triton"},
            own_build_deps = [of_source("aotriton", "wheels")],
            source = triton + ".prepared",
            wheel = label + "'s Triton",
            **one_python
        )

    # The lock's patches are for its own commit.
    patches = select({of_source("aotriton", "is_checkout"): [], "//conditions:default": [of_source("aotriton", "patches")]})
    prepare_step(name, recipe = "aotriton", common = step, locked_source = "aotriton", patches = patches, wheel = label)
    options = {"cmake_args": json.encode(cmake_args)}
    part = {
        "common": step,
        "info": Label("@rocm_source_aotriton//:info"),
        "options_from_source": {"commit": "commit"},
        "outs": [".tar"],
        "recipe": "aotriton",
        "source": name + ".prepared",
    }
    build_step(
        name + ".library",
        gpu_targets = _TARGETS,
        options = options | {"name_suffix": name_suffix, "part": "library", "python_bindings": "1" if python_bindings else ""},
        wheel = label,
        **(part | ({"build_deps": [Label("@rocm_packages_build")]} if python_bindings else one_python))
    )
    for processor in ALL_PROCESSORS:
        build_step(
            "{}.{}".format(name, processor),
            deps = [triton_wheel] if triton_wheel else [],
            unfinished_deps = [] if triton_wheel else [name + ".triton.build"],
            fixed_gpu_targets = [processor],
            options = options | {"part": "images"},
            wheel = "{}'s images for {}".format(label, processor),
            **(part | one_python)
        )

    # Upstream's images were not made with these.
    has_own_images = triton_wheel or cmake_args
    compiled = _ALL_COMPILED if has_own_images else _COMPILED
    released = [] if has_own_images else [Label("@rocm_source_aotriton//:images")]
    parts = name + ".image_parts"
    shared_files(name = parts, srcs = for_each_processor(compiled, {processor: "{}.{}.build".format(name, processor) for processor in ALL_PROCESSORS}), **step)
    aotriton_images(
        name = name + ".images",
        aotriton = part["info"],
        checked = settings_checked([HAS_ROOTFS]),
        gpu_targets = select({_IS_USED: _TARGETS, "//conditions:default": None}),
        images = select({_IS_USED: [parts], "//conditions:default": []}),
        released = select({_IS_USED: released, "//conditions:default": []}),
        wheel = label_text(name + ".images"),
        **(kwargs | {"tags": step["tags"]})
    )
    aotriton_prefix(
        name = name,
        aotriton = part["info"],
        # The select() fails the analysis, before any download, if AOTriton cannot be built for the GPU list.
        checked = settings_checked() + select({"{}_{}".format(compiled, ALL_PROCESSORS[0]): [], "//conditions:default": []}),
        gpu_targets = _TARGETS,
        images = by_system(linux = [parts], windows = [Label("@rocm_windows_images//:images")]),
        name_suffix = name_suffix,
        library = name + ".library.build",
        released = released,
        shared_across = [] if python_bindings else ["python"],
        wheel = label,
        **kwargs
    )
