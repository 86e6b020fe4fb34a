"""The prepare and build steps, which run upstream's code. Each is a JSON request and a genrule that carries it out.

A recipe is a module of rocm_wheels.recipes, or {condition: module}.
"""

load("@rocm_toolchains//:labels.bzl", "extension_label")
load("//rules_rocm/private/rules:develop.bzl", "kept_build")
load("//rules_rocm/private/rules:driver.bzl", "driver_genrule")
load("//rules_rocm/private/rules:requests.bzl", "build_request", "prepare_request")
load("//rules_rocm/private/rules:shards.bzl", "sharded_request")
load("//rules_rocm/private/rules:transitions.bzl", "shared_step")
load(":names.bzl", "DOWNLOADS")

# A build's outputs for a wheel: the file, its real name, and its BuildRecord (rocm_wheels/base/build_record.py).
BUILT_WHEEL = [".unaudited.zip", ".unaudited.name", ".unaudited.json"]

def label_text(name):
    """Returns a target of the current package as messages name it."""
    package = native.package_name()
    return "//" + package if package.rpartition("/")[2] == name else "//{}:{}".format(package, name)

def private_step(kwargs):
    """Returns a macro's common attributes for its inner targets, which are private and tagged `manual`."""

    # `manual` keeps patterns such as //... from reaching these before the settings are checked.
    tags = [tag for tag in kwargs.get("tags", []) if tag != "manual"]
    return kwargs | {"tags": tags + ["manual"], "visibility": ["//visibility:private"]}

def of_source(source, target):
    return extension_label("@rocm_source_{}//:{}".format(source, target))

def downloads_of(source):
    """Returns the downloads that the lock pins for a source's build, as the `archives` of build_request."""
    return {download: of_source(source, download) for download in DOWNLOADS}

def layer_labels(layers):
    return [Label("@rocm_toolchains//:layer." + layer) for layer in layers]

def _for_recipe(recipe, value_of):
    if type(recipe) == "dict":
        return select({condition: value_of(module) for condition, module in recipe.items()})
    return value_of(recipe)

def _recipe_code(recipe):
    return _for_recipe(recipe, lambda module: [Label("//drivers:recipes." + module)])

def _step(name, *, request_rule, function, code, recipe, outs, message, common, attributes, shards = None, local_if = []):
    request_rule(name = name + "_request", recipe = _for_recipe(recipe, str), **(common | attributes))
    recipe_code = _recipe_code(recipe)
    if shards:
        native.filegroup(name = shards + ".code", srcs = [Label("//drivers:building.sharding.configure")] + recipe_code, **common)
        sharded_request(name = shards, configure_code = shards + ".code", request = name + "_request", **common)
    driver_genrule(
        name = name,
        function = function,
        code = [code] + recipe_code,
        request = shards or name + "_request",
        outs = outs,
        message = message,
        local_if = local_if,
        **common
    )

def prepare_step(name, *, recipe, common, locked_source = None, **attributes):
    """Declares NAME.prepared, a patched source tree.

    Args:
      name: the wheel's.
      recipe: see above.
      common: attributes that all rules have.
      locked_source: one of SOURCES, if it is that or the user's checkout of it.
      **attributes: those of prepare_request.
    """
    if locked_source:
        attributes["archives"] = [of_source(locked_source, "archives")]
    _step(
        name + ".prepare",
        request_rule = prepare_request,
        function = "building.source.prepare_source",
        code = Label("//drivers:prepare"),
        recipe = recipe,
        outs = [name + ".source.tar"],
        message = "Preparing the source of",
        local_if = [of_source(locked_source, "is_checkout")] if locked_source else [],
        common = common,
        attributes = attributes,
    )
    shared_step(name + ".prepared", step = name + ".prepare", request = name + ".prepare_request", **common)

def build_step(name, *, recipe, outs, common, sharded = False, **attributes):
    """Declares NAME.build, which runs upstream's build, and NAME.shards if `sharded`. `attributes` are those of build_request."""
    _step(
        name + ".build",
        request_rule = build_request,
        function = "building.wheel.build_wheel",
        code = Label("//drivers:build"),
        recipe = recipe,
        outs = [name + suffix for suffix in outs],
        message = "Compiling (watch with `run //:progress`)",
        shards = name + ".shards" if sharded else None,
        common = common,
        attributes = attributes,
    )

def develop_step(name, *, recipe, common):
    """Declares NAME.develop, which does the work of NAME.prepare and NAME.build in a kept tree."""
    native.filegroup(name = name + ".develop.code", srcs = [Label("//drivers:building.develop")] + _recipe_code(recipe), **common)
    kept_build(
        name = name + ".develop",
        build = name + ".build_request",
        code = name + ".develop.code",
        prepare = name + ".prepare_request",
        suffixes = BUILT_WHEEL,
        **common
    )

def settings_checked(conditions = []):
    """Returns a value for `checked` that delays a target's downloads until its settings have been checked.

    Args:
      conditions: further ones, which hold or else fail the analysis. See checked_gpu_targets.

    Returns:
      A select() of empty lists.
    """
    checked = []
    for condition in [Label("//rules_rocm/private:settings_are_sound")] + conditions:
        checked += select({condition: []})
    return checked
