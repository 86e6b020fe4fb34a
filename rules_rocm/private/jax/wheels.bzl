"""Declares the targets that build, finish and install JAX's wheels."""

load("//rules_rocm/private:steps.bzl", "label_text", "layer_labels", "private_step", "settings_checked")
load("//rules_rocm/private:windows.bzl", "HAS_JAX", "HAS_ROOTFS")
load("//rules_rocm/private/rules:command.bzl", "wheel_python")
load("//rules_rocm/private/rules:driver.bzl", "driver_genrule")
load("//rules_rocm/private/rules:finish.bzl", "finished_wheel", "wheel_set")
load("//rules_rocm/private/rules:gpu_targets.bzl", "checked_gpu_targets")
load("//rules_rocm/private/rules:install.bzl", "wheel_install")
load("//rules_rocm/private/rules:jax.bzl", "jax_develop", "jax_lock", "jax_request", "jax_stop")
load(":choices.bzl", "TREES")

# They take hours, so //... leaves them out.
_PUBLIC = {"tags": ["manual"], "visibility": ["//visibility:public"]}
_PRIVATE = private_step({})
_OTHERWISE = "//conditions:default"
_IS_DEVELOPING = Label("//rules_rocm/private:is_developing")
_DEFAULT_PYTHON = Label("@rocm_toolchains//:default_python")

def _choice(name):
    return Label("@rocm_jax//:" + name)

def _layers():
    return layer_labels(["math"]) + [Label("@rocm_debian_layer_jax//:layer")]

def _outputs(step, wheel):
    return ["{}.{}.{}".format(step, wheel, suffix) for suffix in ["zip", "name", "json"]]

def _step(name, wheels, *, wheel, develop = False, **attributes):
    """Declares NAME.build, which builds `wheels`. `attributes` are those of jax_request."""
    if wheels != ["jax"]:
        attributes |= {"gpu_targets": checked_gpu_targets(), "layers": _layers(), "pinned": _choice("pinned"), "trees": _choice("trees")}
    if "jaxlib" in wheels:
        attributes |= {"unbuilt": select({_choice("jaxlib_is_stock"): ["jaxlib"], _OTHERWISE: []})}
    jax_request(name = name + ".request", develop = develop, wheel = wheel, wheels = wheels, **(_PRIVATE | attributes))
    step = _PRIVATE | {"name": name + ".build", "outs": [output for each in wheels for output in _outputs(name, each)], "request": name + ".request"}
    if develop:
        jax_develop(**step)
    else:
        # This must run locally: JAX's own Bazel keeps its files on this machine, and uses this Bazel's cache flags.
        step["tags"] = step["tags"] + ["no-remote-exec"]
        driver_genrule(function = "building.jax.build.build_jax", code = [Label("//drivers:building.jax.build")], message = "Compiling (watch with `run //:progress`)", **step)

def _declare_builds(name):
    """Declares NAME.WHEEL.built for each wheel."""
    label = label_text(name)
    pure = {"python_version": _DEFAULT_PYTHON, "trees": _choice("trees_for_jax"), "wheel": label + "'s Python code"}
    _step(name + "_pure", ["jax"], **pure)
    _step(name + "_pure_develop", ["jax"], develop = True, **pure)
    _step(name + "_per_python", ["jaxlib", "plugin"], wheel = label_text("jax_plugin"))
    _step(name + "_shared", ["pjrt"], python_version = _DEFAULT_PYTHON, wheel = label_text("jax_pjrt"))

    # Build all three in one call of build.py, since JAX's Bazel discards its analysis when the options change.
    _step(name + "_develop", ["jaxlib", "plugin", "pjrt"], develop = True, wheel = label)

    for wheel, step in {"jax": "_pure", "jaxlib": "_per_python", "pjrt": "_shared", "plugin": "_per_python"}.items():
        develop = "_pure_develop" if wheel == "jax" else "_develop"
        files = select({_IS_DEVELOPING: _outputs(name + develop, wheel), _OTHERWISE: _outputs(name + step, wheel)})
        native.filegroup(name = "{}.{}.built".format(name, wheel), srcs = files, **_PRIVATE)

def _sources(trees):
    sources = []
    for tree in trees:
        sources += select({_choice(tree + "_is_absent"): [], _OTHERWISE: [_choice(tree + ".info")]})
    return sources

def _stock_or(project, built):
    return select({_choice(project + "_is_stock"): [_choice("stock_" + project)], _OTHERWISE: [built]})

def rocm_jax(name, *, plugin_libraries, pjrt_libraries):
    """Builds JAX's wheels from JAX's lock and your checkouts, as docs/guides/jax.md describes.

    `NAME` is a folder with all four wheels. The targets `jaxlib`, `jax_plugin` and `jax_pjrt` build one wheel each.
    Their names are fixed, so call this macro only once in a BUILD file. Each of them has an `.install` target.
    The macro also declares `NAME.lock`, `NAME.python` and `NAME.stop`.

    Args:
      name: the set's name.
      plugin_libraries: patterns for the plugin's members that hold GPU code.
      pjrt_libraries: the same for the PJRT wheel.
    """
    _declare_builds(name)
    checked = settings_checked([Label("//rules_rocm/private:gpu_targets_are_valid"), HAS_JAX])
    packages = [Label("@rocm_packages_jax")]
    compiled = {"checked": checked, "gpu_targets": checked_gpu_targets(), "layers": layer_labels(["math"]), "sources": _sources(TREES)}

    # Only the plugins are stamped: jax and jaxlib would misread the digits of a local version as part of their own.
    stamped = compiled | _PUBLIC | {"stamp": Label("//rules_rocm/private:stamp")}

    jaxlib = _stock_or("jaxlib", name + ".jaxlib")
    finished_wheel(
        name = name + ".jaxlib",
        built = name + ".jaxlib.built",
        import_deps = packages,
        partial_gpu_libraries = ["jaxlib/*"],
        wheel = label_text("jaxlib"),
        **(compiled | _PRIVATE)
    )
    wheel_set(name = "jaxlib", checked = checked, wheel = label_text("jaxlib"), wheels = jaxlib, **_PUBLIC)
    finished_wheel(
        name = "jax_pjrt",
        built = name + ".pjrt.built",
        gpu_libraries = pjrt_libraries,
        # Its package imports jax, so it is imported only by the check of the whole set.
        imports = [],
        partial_gpu_libraries = pjrt_libraries,
        python = _DEFAULT_PYTHON,
        shared_across = ["python"],
        wheel = label_text("jax_pjrt"),
        **stamped
    )
    finished_wheel(
        name = "jax_plugin",
        built = name + ".plugin.built",
        deps = [":jax_pjrt"],
        gpu_libraries = plugin_libraries,
        partial_gpu_libraries = ["jax_rocm*_plugin/*.so"],
        wheel = label_text("jax_plugin"),
        **stamped
    )
    finished_wheel(
        name = name + ".jax",
        built = name + ".jax.built",
        checked = checked,
        deps = jaxlib,
        import_deps = packages,
        sources = _sources(["top", "jax"]),
        wheel = label_text(name),
        **_PRIVATE
    )

    members = _stock_or("jax", name + ".jax") + jaxlib + [":jax_plugin", ":jax_pjrt"]
    wheel_set(
        name = name,
        checked = checked,
        import_deps = packages,
        import_script = Label(":check_loader.py"),
        wheel = label_text(name),
        wheels = members,
        **_PUBLIC
    )

    # The development mode installs the wheels directly, to avoid copying them all into the set's folder.
    native.filegroup(name = name + ".members", srcs = members, **_PRIVATE)
    installed = select({_IS_DEVELOPING: name + ".members", _OTHERWISE: name})
    wheel_install(name = name + ".install", checked = checked, replaces = ["jax-rocm*-pjrt", "jax-rocm*-plugin"], wheel = installed, **_PUBLIC)
    for wheel in ["jaxlib", "jax_pjrt", "jax_plugin"]:
        wheel_install(name = wheel + ".install", checked = checked, wheel = wheel, **_PUBLIC)
    wheel_python(name = name + ".python", checked = checked, devices = Label("@rocm_toolchains//:devices"), gpu_targets = checked_gpu_targets(), packages = packages, wheel = name, **_PUBLIC)
    jax_lock(name = name + ".lock", checked = settings_checked([HAS_ROOTFS, _choice("stack_can_lock")]), layers = _layers(), **_PUBLIC)
    jax_stop(name = name + ".stop", **_PUBLIC)
