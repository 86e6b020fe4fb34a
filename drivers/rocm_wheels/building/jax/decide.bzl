"""Decides, from JAX's lock and the user's checkouts, which tree each wheel is built from. It needs no download.

Starlark loads this file and lock.py runs it as Python, so it uses only what both languages have.
"""

_ROCM_JAX = "rocm-jax"
_RELOCK = "Run `./bazelw run //wheels:jax.lock` with the same flags."

def suits_bazel(wanted, version):
    """Tells whether a tree that wants one version of Bazel, or none, builds with another."""
    return wanted.partition(".")[0] in ("", version.partition(".")[0])

def builds_locked_tree(locked, checkout):
    """Tells whether the locked tree's build.py runs. Each argument is a tree's generation, or None without that tree."""

    # Under rocm-jax, a checkout of JAX is only a dependency. Any other checkout replaces the locked tree.
    return not checkout or (locked == _ROCM_JAX and checkout != _ROCM_JAX)

def decide(lock, checkout):
    """Chooses the tree whose build.py runs.

    Args:
      lock: a valid lock.
      checkout: the fields of JaxTree for the user's checkout of `jax`, or None.

    Returns:
      A struct of `error`, or else `tree` (its fields), `is_locked`, `builds_jaxlib`, and `jax`, which tells
      where that wheel comes from: "top", "checkout" or "stock".
    """
    locked = lock["source"] if lock["source"]["commit"] else None
    if not (locked or checkout):
        return struct(error = "JAX's lock pins no source. Name a checkout with --override_repository=jax=DIR, or run `./bazelw run //wheels:jax.lock -- --ref REF`.")
    is_locked = builds_locked_tree(locked and locked["generation"], checkout and checkout["generation"])
    tree = locked if is_locked else checkout
    if not suits_bazel(tree["bazel_version"], lock["bazel"]["wanted"]):
        return struct(error = "this JAX needs Bazel {}, and its lock holds Bazel {}. {}".format(tree["bazel_version"], lock["bazel"]["version"], _RELOCK))
    is_whole = tree["generation"] != _ROCM_JAX
    return struct(error = "", tree = tree, is_locked = is_locked, builds_jaxlib = is_whole, jax = "top" if is_whole else "checkout" if is_locked and checkout else "stock")

def python_error(lock, python):
    if python in lock["pythons"]:
        return None
    return "JAX's lock holds the downloads for Python {}, and not for {}. {}".format(" and ".join(lock["pythons"]), python, _RELOCK)

def stock_wheel(lock, project, version, python):
    """Finds a wheel of the release.

    Args:
      lock: a valid lock.
      project: jax or jaxlib.
      version: the tree's.
      python: such as 3.13.

    Returns:
      Its number among the lock's stock wheels and None, or None and a message.
    """
    abi = "cp" + python.replace(".", "")
    start = "{}-{}-{}-".format(project, version, "py3" if project == "jax" else abi.removesuffix("t") + "-" + abi)
    for number, wheel in enumerate(lock["stock"]):
        if wheel["path"].startswith(start):
            return number, None
    way_out = "name a checkout of JAX with --override_repository=jax=DIR" if project == "jax" else "build it, with --//config:jaxlib=source"
    return None, "JAX's lock has no stock {} {} for Python {}. If pip's indexes have one: {} Otherwise, {}.".format(project, version, python, _RELOCK, way_out)
