"""Tells whether a tree of JAX can be built with an SDK, and which release can if it cannot. It needs no download.

Starlark loads this file and jax_sdks.py runs it as Python, so it uses only what both languages have.
"""

# The release that AMD builds for each ROCm from the given version on, the newest first.
_RELEASES = [([7, 1], "rocm-jaxlib-v0.11.1"), ([7, 0], "rocm-jax-v0.8.0"), ([0], "rocm-jaxlib-v0.5.0")]

def _numbers(version):
    """Returns the leading numbers of a version, so [7, 13] for 7.13.0a20260630."""
    return [int(part) for part in version.split(".") if part.isdigit()]

def _lock_command(stack, ref):
    return "`./bazelw run //wheels:jax.lock --//config:stack={} -- --ref {}`".format(stack, ref)

DEBIAN_ERROR = (
    "JAX links ROCm's profiler libraries, which the `debian` stack lacks. To use the ROCm that is installed here, " +
    "run {} and build with that stack too. ".format(_lock_command("local", _RELEASES[0][1])) +
    "To download AMD's SDK, use `therock` in place of `local`; see docs/guides/amd-sdk.md."
)

def rocm_number(rocm_version, generation):
    """Returns N of jax_rocmN_plugin. The older generations look for ROCm 6's plugin under 60."""
    major = rocm_version.partition(".")[0]
    return "60" if major == "6" and generation != "current" else major

def has_new_xla(version):
    """Tells whether the XLA of this version of JAX needs ROCm 7.1 or later, with its rocprofiler-sdk."""
    return _numbers(version) >= [0, 11]

def _obstacles(tree, rocm_version, stock_jaxlib):
    number = rocm_number(rocm_version, tree["generation"])
    found = ["its XLA needs ROCm 7.1 or later"] if has_new_xla(tree["version"]) and _numbers(rocm_version) < [7, 1] else []
    names = dict(tree.get("plugin_numbers", {}))

    # AMD's branch may know more names than the wheel that JAX's own maintainers published.
    if stock_jaxlib and _numbers(tree["version"]) < [0, 11, 1]:
        names["the stock jaxlib"] = ["7", "60"]
    return found + [
        "{} knows only {}, and not jax_rocm{}_plugin".format(place, " and ".join(["jax_rocm{}_plugin".format(it) for it in known]), number)
        for place, known in names.items()
        if number not in known
    ]

def sdk_error(tree, stack, rocm_version, stock_jaxlib):
    """Checks a tree against an SDK.

    Args:
      tree: the fields of JaxTree. An older lock has no `plugin_numbers`.
      stack: the name of the SDK's stack.
      rocm_version: the SDK's version.
      stock_jaxlib: whether jaxlib is the release's published wheel.

    Returns:
      The first obstacle with its way out, or None.
    """
    obstacles = _obstacles(tree, rocm_version, stock_jaxlib)
    if not obstacles:
        return None
    if _obstacles(tree, rocm_version, False):
        ref = [ref for oldest, ref in _RELEASES if _numbers(rocm_version) >= oldest][0]
        way_out = "Lock a release for this ROCm with {}, and use only checkouts of that release.".format(_lock_command(stack, ref))
    elif tree["generation"] == "rocm-jax":
        way_out = "Lock a release that builds its own jaxlib with {}.".format(_lock_command(stack, _RELEASES[0][1]))
    else:
        way_out = "Build jaxlib too, with --//config:jaxlib=source."
    return "JAX {} cannot be built with ROCm {}: {}. {}".format(tree["version"], rocm_version, obstacles[0], way_out)
