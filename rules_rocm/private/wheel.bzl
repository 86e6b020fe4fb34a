"""The graph of one wheel: prepare the source, build, then audit and finish."""

load("@rocm_toolchains//:stacks.bzl", "LAYERS")
load("//rules_rocm/private/rules:command.bzl", "wheel_python")
load("//rules_rocm/private/rules:driver.bzl", "driver_genrule")
load("//rules_rocm/private/rules:finish.bzl", "finished_wheel")
load("//rules_rocm/private/rules:gpu_targets.bzl", "checked_gpu_targets")
load("//rules_rocm/private/rules:requests.bzl", "build_request", "prepare_request")
load(":suggestions.bzl", "did_you_mean")

_GPU_LIST = "--//config:gfx alone decides the GPU list"
_JOBS = "ROCM_WHEELS_JOBS decides the job count"

# What a project may not set in `env`, and why.
_RESERVED_VARIABLES = {
    "AMDGPU_TARGETS": _GPU_LIST,
    "CMAKE_BUILD_PARALLEL_LEVEL": _JOBS,
    "GPU_ARCHS": _GPU_LIST,
    "GPU_TARGETS": _GPU_LIST,
    "HCC_AMDGPU_TARGET": _GPU_LIST,
    "MAX_JOBS": _JOBS,
    "PYTORCH_ROCM_ARCH": _GPU_LIST,
    "ROCM_TARGET_LST": _GPU_LIST,
}

def _label_text(name):
    package = native.package_name()
    return "//" + package if package.rpartition("/")[2] == name else "//{}:{}".format(package, name)

def declaration_error(*, gpu_libraries, layers, env):
    """Finds the first mistake in a wheel's declaration.

    Args:
      gpu_libraries: see rocm_wheel.
      layers: see rocm_wheel.
      env: see rocm_wheel.

    Returns:
      A message, or None.
    """
    if type(gpu_libraries) != "list":
        return "`gpu_libraries` is {}. List the wheel's libraries that hold GPU code, as in [\"pkg/_C*.so\"], or give [] if none does.".format(repr(gpu_libraries))
    if type(layers) != "list":
        return "`layers` is {}. Give a list, as in [\"math\"].".format(repr(layers))
    for layer in layers:
        if layer not in LAYERS:
            return "there is no layer \"{}\". {}The layers are {}.".format(layer, did_you_mean(layer, LAYERS), ", ".join(LAYERS))
    for variable in env if type(env) == "dict" else []:
        if variable in _RESERVED_VARIABLES:
            return "`env` sets {}, but {}. Remove it.".format(variable, _RESERVED_VARIABLES[variable])
        if not variable or "=" in variable:
            return "\"{}\" in `env` is not a variable's name. Write {{\"NAME\": \"value\"}}.".format(variable)
    return None

def recipe_wheel(name, *, recipe, source, gpu_libraries, layers = [], deps = [], build_deps = [], env = {}, config_settings = {}, **kwargs):
    """Declares a wheel that one of the drivers' recipes builds.

    Args:
      name: see rocm_wheel.
      recipe: a module of rocm_wheels.recipes.
      source: attributes of prepare_request.
      gpu_libraries: see rocm_wheel.
      layers: see rocm_wheel.
      deps: see rocm_wheel.
      build_deps: see rocm_wheel.
      env: see rocm_wheel.
      config_settings: see rocm_wheel.
      **kwargs: see rocm_wheel.
    """
    wheel = _label_text(name)
    error = declaration_error(gpu_libraries = gpu_libraries, layers = layers, env = env)
    if error:
        fail("{}: {}".format(wheel, error))
    layer_labels = [Label("@rocm_toolchains//layers:" + layer) for layer in layers]
    gpu_targets = checked_gpu_targets() if gpu_libraries else None
    recipe_code = Label("//drivers:recipe_" + recipe)

    # `manual` keeps patterns such as //... from reaching these before the GPU list is checked.
    step = kwargs | {"tags": kwargs.get("tags", []) + ["manual"], "visibility": ["//visibility:private"]}
    request = step | {"layers": layer_labels, "recipe": recipe, "wheel": wheel}

    prepare_request(name = name + ".prepare_request", **(request | source))
    driver_genrule(
        name = name + ".prepare",
        module = "drivers.prepare_source",
        code = [Label("//drivers:prepare_source"), recipe_code],
        request = name + ".prepare_request",
        outs = [name + ".source.tar"],
        message = "Preparing the source of",
        **step
    )
    build_request(
        name = name + ".build_request",
        source = name + ".prepare",
        gpu_targets = gpu_targets,
        deps = deps,
        build_deps = build_deps,
        env = env,
        config_settings = config_settings,
        **request
    )
    driver_genrule(
        name = name + ".build",
        module = "drivers.build_wheel",
        code = [Label("//drivers:build_wheel"), recipe_code],
        request = name + ".build_request",
        outs = [name + ".unaudited.zip", name + ".unaudited.name"],
        message = "Compiling (watch with `run //:progress`)",
        **step
    )
    finished_wheel(
        name = name,
        built = name + ".build",
        deps = deps,
        gpu_libraries = gpu_libraries,
        gpu_targets = gpu_targets,
        layers = layer_labels,
        wheel = wheel,
        **kwargs
    )
    wheel_python(name = name + ".python", wheel = name, gpu_targets = gpu_targets, **(kwargs | {"tags": step["tags"]}))

def rocm_wheel(
        name,
        *,
        gpu_libraries = None,
        srcs = [],
        archive = None,
        extra_files = {},
        patches = [],
        deps = [],
        build_deps = [],
        layers = [],
        env = {},
        config_settings = {},
        **kwargs):
    """Builds a PEP 517 project against ROCm, in the locked root and with no network.

    The default output is a folder that holds the audited wheel. `NAME.python` runs Python in the
    same root with the wheel installed.

    Args:
      name: the target's name.
      gpu_libraries: required. Patterns for the wheel's members that hold GPU code, or [] if none
        does. Each must match, and each match must hold exactly the requested GPU targets.
      srcs: the project's files, among them its pyproject.toml or setup.py.
      archive: in place of `srcs`, a tar archive of the project, such as an sdist.
      extra_files: further files, each with its path in the project.
      patches: applied in order, as by `patch -p1`, with no fuzz.
      deps: wheels that the project needs to build and to run: other wheel targets, .whl files, or
        a `python_packages` repository.
      build_deps: like `deps`, for the build alone.
      layers: parts of the stack beyond the compiler and the HIP runtime, such as "math".
      env: variables for the build. $(GFX_COMMAS), $(GFX_SEMICOLONS) and $(GFX_SPACES) stand for the
        GPU list.
      config_settings: the back end's settings, with the same placeholders.
      **kwargs: attributes that all rules have, such as `visibility` and `tags`.
    """
    if bool(srcs) == bool(archive):
        fail("{}: give the project's source as either `srcs` or `archive`.".format(_label_text(name)))
    recipe_wheel(
        name,
        recipe = "pep517",
        source = {"archives": [archive] if archive else [], "extra_files": extra_files, "patches": patches, "srcs": srcs},
        gpu_libraries = gpu_libraries,
        layers = layers,
        deps = deps,
        build_deps = build_deps,
        env = env,
        config_settings = config_settings,
        **kwargs
    )
