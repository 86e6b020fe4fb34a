"""Declares the targets of one wheel: prepare the source, build, then finish and audit."""

load("@rocm_toolchains//:locked.bzl", "LAYERS")
load("//rules_rocm/private/rules:command.bzl", "wheel_python")
load("//rules_rocm/private/rules:finish.bzl", "DEFAULT_IMPORTS", "finished_wheel")
load("//rules_rocm/private/rules:gpu_targets.bzl", "checked_gpu_targets")
load("//rules_rocm/private/rules:install.bzl", "wheel_install")
load("//rules_rocm/private/rules:supported_gpus.bzl", "supported_gpus_condition")
load(":names.bzl", "MATH_LAYERS")
load(":settings.bzl", "variables_error")
load(":steps.bzl", "BUILT_WHEEL", "build_step", "develop_step", "label_text", "layer_labels", "of_source", "prepare_step", "private_step", "settings_checked")
load(":suggestions.bzl", "did_you_mean")
load(":windows.bzl", "HAS_ROOTFS")

def declaration_error(*, gpu_libraries, layers, env):
    """Finds the first mistake in a wheel's declaration.

    Args:
      gpu_libraries: see rocm_wheel.
      layers: see rocm_wheel.
      env: see rocm_wheel.

    Returns:
      A message, or None.
    """
    if type(gpu_libraries) not in ("NoneType", "list", "select"):
        return "`gpu_libraries` is {}. List the wheel's libraries that hold GPU code, as in [\"pkg/_C*.so\"], or leave it out, or give [] if none does.".format(repr(gpu_libraries))
    if type(layers) != "list":
        return "`layers` is {}. Give a list, as in [\"hipblas\"].".format(repr(layers))
    for layer in layers:
        if layer not in LAYERS:
            return "there is no layer \"{}\". {}The layers are {}. For another library from conda-forge, see docs/guides/own-project.md#system-libraries.".format(layer, did_you_mean(layer, LAYERS), ", ".join(LAYERS))
    return variables_error(env if type(env) == "dict" else [], "`env`")

def imports_error(imports):
    """Returns a message if `imports` is neither None nor a list of modules' names."""
    if imports != None and (type(imports) != "list" or not all([_is_module(name) for name in imports])):
        return "`imports` is {}. List modules as `import` names them, as in [\"pkg\", \"pkg.ops\"], or give [].".format(repr(imports))
    return None

def _is_module(name):
    return type(name) == "string" and all([part and not part[0].isdigit() and part.replace("_", "a").isalnum() for part in name.split(".")])

def recipe_wheel(
        name,
        *,
        recipe,
        source,
        gpu_libraries,
        layers = [],
        deps = [],
        build = {},
        finish = {},
        conditions = [],
        **kwargs):
    """Declares a wheel that one of the drivers' recipes builds.

    Args:
      name: see rocm_wheel.
      recipe: see steps.bzl.
      source: arguments of prepare_step.
      gpu_libraries: see rocm_wheel.
      layers: see rocm_wheel.
      deps: see rocm_wheel.
      build: further attributes of build_request.
      finish: further attributes of finished_wheel.
      conditions: see settings_checked.
      **kwargs: see rocm_wheel.
    """
    wheel = label_text(name)
    error = declaration_error(gpu_libraries = gpu_libraries, layers = layers, env = build.get("env", {}))
    if error:
        fail("{}: {}".format(wheel, error))
    gpu_targets = checked_gpu_targets() if gpu_libraries != [] or finish.get("partial_gpu_libraries") else None
    checked = settings_checked(conditions)
    step = private_step(kwargs)
    shared = {"layers": layer_labels(layers), "wheel": wheel}

    prepare_step(name, recipe = recipe, common = step, **(shared | source))
    shared |= {"deps": deps, "gpu_targets": gpu_targets}
    build_step(name, recipe = recipe, outs = BUILT_WHEEL, common = step, sharded = True, source = name + ".prepared", **(shared | build))
    develop_step(name, recipe = recipe, common = step)

    # The development mode applies only to a source that can be edited. A locked one keeps its cacheable build.
    is_developed = of_source(source["locked_source"], "is_developed") if "locked_source" in source else Label("//rules_rocm/private:is_developing")
    built = select({is_developed: name + ".develop", "//conditions:default": name + ".build"})
    finished_wheel(
        name = name,
        built = built,
        prepared = name + ".prepare_request",
        checked = checked,
        declares_gpu_libraries = gpu_libraries != None,
        gpu_libraries = gpu_libraries,
        **(shared | finish | kwargs)
    )
    command = kwargs | {"checked": settings_checked(conditions + [HAS_ROOTFS]), "tags": step["tags"], "wheel": name}
    wheel_install(name = name + ".install", **command)

    # AMD's per-GPU device packages hold only the math libraries' kernels, so a wheel without those needs none.
    may_use_math = deps or [layer for layer in layers if layer in MATH_LAYERS]
    devices = Label("@rocm_toolchains//:devices") if gpu_targets and may_use_math else None
    wheel_python(name = name + ".python", devices = devices, gpu_targets = gpu_targets, **command)

def rocm_wheel(
        name,
        *,
        gpu_libraries = None,
        supported_gpus = None,
        srcs = [],
        copy_only = [],
        archive = None,
        extra_files = {},
        patches = [],
        deps = [],
        build_deps = [],
        layers = [],
        env = {},
        config_settings = {},
        imports = None,
        import_deps = [],
        requires = [],
        external_libraries = [],
        foreign_plugins = [],
        **kwargs):
    """Builds a PEP 517 project against ROCm, in the locked build environment and with no network.

    The default output is a folder that holds the portable, audited wheel. `NAME.python` runs Python in the
    same environment with the wheel installed, and `NAME.install` installs the wheel in an environment of yours.

    Args:
      name: the target's name.
      gpu_libraries: by default, the wheel must contain GPU code, and each library with GPU code must have it for
        exactly the requested GPU targets. To name those libraries, give patterns, in which `*` matches `/` too.
        Give `[]` for a wheel with no GPU code.
      supported_gpus: for a project that builds only for some GPU targets, those targets, such as `["gfx90a", "gfx942"]`.
        A GPU list with any other is refused before the source is downloaded.
      srcs: the project's files. The project's root is the shallowest folder with a `pyproject.toml` or `setup.py`.
        Scripts with `#!` and ELF files are executable, whatever their mode. `glob` skips empty folders, so if the
        build needs an empty folder, list it by name. Listing a folder includes everything in it.
      copy_only: those `.py` files of `srcs` that the build only copies into the wheel. An edit to one then
        runs no build, and a build that reads one fails; see docs/guides/editing.md#python-files.
      archive: in place of `srcs`, a tar archive such as an sdist, of at most a million members and 32 GiB.
      extra_files: `{label: path in the project}`, for what the project would otherwise download.
      patches: applied in order, as by `patch -p1`, with no fuzz. One that conflicts or is already applied
        is an error.
      deps: wheels that the project needs to build and to run: wheel targets, `.whl` files, or a
        `python_packages` repository.
      build_deps: like `deps`, for the build alone.
      layers: the libraries that the build needs besides the HIP runtime, such as `"hipblas"` or `"openssl"`; see
        docs/guides/own-project.md#layers. Layers of dependencies come too.
      env: variables for the build. Values for `CMAKE_ARGS`, `CPPFLAGS`, `CXXFLAGS`, `HIPFLAGS` and
        `HIPCC_COMPILE_FLAGS_APPEND` are appended to the rules' own values. The GPU list and the job
        count cannot be set. `$(GFX_COMMAS)`, `$(GFX_SEMICOLONS)` and `$(GFX_SPACES)` stand for the GPU list,
        and nothing else is expanded.
      config_settings: settings for the back end, as with `python -m build -C`. `$(GFX_COMMAS)`,
        `$(GFX_SEMICOLONS)` and `$(GFX_SPACES)` work here too.
      imports: the modules that must import in a clean environment, in this order. By default, the wheel's own
        package. With `[]`, nothing is imported, and the check only resolves the dependencies and symbols of the
        wheel's libraries. See docs/concepts/portability.md#the-import-check.
      import_deps: like `deps`, for that check alone.
      requires: requirements to add to the wheel's metadata, such as `"torch"`.
      external_libraries: patterns for the sonames that the user's system supplies, such as `"libmpi.so*"`.
        They are not bundled; see docs/concepts/portability.md#bundled-libraries.
      foreign_plugins: patterns for the wheel's libraries that some other program loads and gives symbols to.
        The import check lets their symbols be undefined.
      **kwargs: attributes that all rules have, such as `visibility` and `tags`.
    """
    if bool(srcs) == bool(archive):
        fail("{}: give the project's source as either `srcs` or `archive`.".format(label_text(name)))
    error = imports_error(imports)
    if error:
        fail("{}: {}".format(label_text(name), error))
    recipe_wheel(
        name,
        recipe = "pep517",
        source = {"archives": [archive] if archive else [], "copy_only": copy_only, "extra_files": extra_files, "patches": patches, "srcs": srcs},
        gpu_libraries = gpu_libraries,
        layers = layers,
        deps = deps,
        conditions = [] if supported_gpus == None else [supported_gpus_condition(name + ".gpus", wheel = label_text(name), supported_gpus = supported_gpus)],
        build = {"build_deps": build_deps, "config_settings": config_settings, "env": env},
        finish = {
            "external_libraries": external_libraries,
            "foreign_plugins": foreign_plugins,
            "import_deps": import_deps,
            "imports": DEFAULT_IMPORTS if imports == None else imports,
            "requires": requires,
            "stamp": select({Label("//rules_rocm/private:keeps_own_version"): None, "//conditions:default": Label("//rules_rocm/private:stamp")}),
        },
        **kwargs
    )
