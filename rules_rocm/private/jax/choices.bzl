"""The targets of @rocm_jax. The downloads are in other repositories, so loading these fetches nothing."""

load("//drivers:rocm_wheels/building/jax/decide.bzl", "decide", "python_error", "stock_wheel")
load("//drivers:rocm_wheels/stacks/jax_sdks.bzl", "DEBIAN_ERROR")
load("//rules_rocm/private:windows.bzl", "IS_WINDOWS", "NO_JAX")
load("//rules_rocm/private/rules:jax.bzl", "jax_pinned", "jax_trees")
load("//rules_rocm/private/rules:settings.bzl", "passed", "refusal")
load("//rules_rocm/private/rules:sources.bzl", "locked_info", "source_info")
load(":sdk_check.bzl", "sdk_check")

# The source trees that a wheel's provenance records, if they are present.
TREES = ["top", "jax", "xla", "jax_clang"]

_IS_DEBIAN = Label("//rules_rocm/private:is_linux_with_debian")
_ORIGINS = ["jax", "jaxlib"]
_TARGETS = ["pinned", "required", "stock_jax", "stock_jaxlib", "trees", "trees_for_jax"] + [name + ".origin" for name in _ORIGINS] + [name + ".info" for name in TREES]

def _flag(value):
    return Label("//rules_rocm/private/jax:jaxlib_flag_is_" + value)

def _by_python(name, pythons, declare):
    """`declare` takes a name and a Python version."""
    for python in pythons:
        declare("{}.{}".format(name, python), python)
    native.alias(name = name, actual = select({"@rocm_toolchains//:python_is_" + python: "{}.{}".format(name, python) for python in pythons}))

def _declare_check(name, error):
    if error:
        refusal(name = name, message = error)
    else:
        passed(name = name)

def _declare_stock(name, found):
    number, error = found
    if error:
        refusal(name = name, message = error)
    else:
        native.alias(name = name, actual = "@rocm_jax_stock_{}//:files".format(number))

def _declare_origins(lock, decision, pythons):
    version = decision.tree["version"]
    _by_python("stock_jaxlib", pythons, lambda name, python: _declare_stock(name, stock_wheel(lock, "jaxlib", version, python)))
    _declare_stock("stock_jax", stock_wheel(lock, "jax", version, pythons[0]))
    passed(name = "from_source", value = "source")
    passed(name = "from_stock", value = "stock")
    refusal(name = "no_jaxlib", message = "--//config:jaxlib=source: rocm-jax's build.py builds only the two plugins. Leave the flag out, or lock ROCm/jax.")
    built = "from_source" if decision.builds_jaxlib else None
    native.alias(name = "jaxlib.origin", actual = select({_flag("auto"): built or "from_stock", _flag("source"): built or "no_jaxlib", _flag("stock"): "from_stock"}))
    native.alias(name = "jax.origin", actual = "from_stock" if decision.jax == "stock" else "from_source")

def _checkout_info(checkout):
    return checkout["history"] | {"manifest": checkout["manifest"]}

def _declare_trees(lock, decision, checkouts):
    source = lock["source"]
    others = {name: checkout for name, checkout in checkouts.items() if name != "jax" or decision.is_locked}
    if decision.is_locked:
        top = locked_info(source)
        top_files = "@rocm_jax_source//:archives"
    else:
        top, top_files = _checkout_info(checkouts["jax"]), checkouts["jax"]["manifest"]
    jax_trees(name = "trees", top = top_files, commit = top["commit"], checkouts = {name: it["manifest"] for name, it in others.items()})
    jax_trees(name = "trees_for_jax", top = checkouts["jax"]["manifest"] if decision.jax == "checkout" else top_files)

    source_info(name = "top.info", kind = "upstream", project = "jax" if decision.builds_jaxlib else "rocm-jax", version = decision.tree["version"], **top)
    for name in TREES[1:]:
        if name in others:
            source_info(name = name + ".info", kind = "upstream", project = name, version = others[name]["tree"].get("version", ""), **_checkout_info(others[name]))
        elif name == "xla":
            source_info(name = "xla.info", kind = "upstream", project = name, description = "source: the XLA that JAX pins")
        else:
            source_info(name = name + ".info", kind = "absent")

# buildifier: disable=unnamed-macro
def declare_choices(*, lock, error, pythons, checkouts):
    """Declares the package.

    Args:
      lock: a valid lock, or None.
      error: why there is none.
      pythons: the stack's Python versions, the default first.
      checkouts: {name: its probe's state, with the label of its `manifest`}.
    """
    jax_trees(name = "checkouts", checkouts = {name: checkout["manifest"] for name, checkout in checkouts.items()})
    for name in _ORIGINS:
        native.config_setting(name = name + "_is_stock", flag_values = {name + ".origin": "stock"})
    for name in TREES:
        native.config_setting(name = name + "_is_absent", flag_values = {name + ".info": "absent"})
    sdk_check(name = "stack_check")
    native.config_setting(name = "stack_can_lock", flag_values = {":stack_check": "passed"})
    native.config_setting(name = "is_ready", flag_values = {":required": "passed"})

    decision = decide(lock, checkouts.get("jax", {}).get("tree")) if lock else struct(error = error)
    if decision.error:
        # Bazel shows whichever error it meets first, so do not ask for a lock where none would help.
        refusal(name = "refusal", message = select({IS_WINDOWS: NO_JAX, _IS_DEBIAN: DEBIAN_ERROR, "//conditions:default": decision.error}))
        for name in _TARGETS:
            native.alias(name = name, actual = ":refusal")
        return
    _by_python("python_check", pythons, lambda name, python: _declare_check(name, python_error(lock, python)))
    sdk_check(name = "sdk_check", stock_jaxlib = select({"jaxlib_is_stock": True, "//conditions:default": False}), tree = json.encode(decision.tree))
    passed(name = "required", checks = ["python_check", "sdk_check"])
    _declare_origins(lock, decision, pythons)
    _declare_trees(lock, decision, checkouts)
    jax_pinned(
        name = "pinned",
        bazel = "@rocm_jax_bazel//:files",
        files = "@rocm_jax_downloads//:files",
        **{part: {file["path"]: file["sha256"] for file in lock[part]} for part in ["downloads", "packages"]}
    )
