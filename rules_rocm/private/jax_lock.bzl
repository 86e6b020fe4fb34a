"""Checks JAX's lock, which rocm_wheels/building/jax/lock_file.py writes."""

load(":lock_checks.bzl", "digest_error", "first_error", "shape_error")

_LOCK = {"bazel": {}, "downloads": [], "packages": [], "pythons": [], "source": {}, "stock": []}
_SOURCE = {name: "" for name in ["bazel_version", "commit", "generation", "ref", "repository", "version"]}
_GENERATIONS = ["current", "in-tree", "rocm-jax"]

def _files_error(files, where, are_names):
    for file in files:
        error = shape_error(file, {"path": "", "sha256": ""}, "an entry of " + where)
        error = error or digest_error(file["sha256"], 64, "the sha256 of " + file["path"])
        if error:
            return error
        if not file["path"] or ".." in file["path"].split("/") or (are_names and ("/" in file["path"] or ":" in file["path"])):
            return "\"{}\" in {} is not {}.".format(file["path"], where, "a file's name" if are_names else "a relative path")
    return None

def _content_error(lock):
    error = shape_error(lock, _LOCK, "the lock")
    error = error or shape_error(lock["source"], _SOURCE, "source")
    error = error or shape_error(lock["bazel"], {"packages": [], "version": "", "wanted": ""}, "bazel")
    if error:
        return error
    if lock["source"]["commit"] and lock["source"]["generation"] not in _GENERATIONS:
        return "the generation is \"{}\", not one of {}.".format(lock["source"]["generation"], ", ".join(_GENERATIONS))
    if not lock["bazel"]["packages"]:
        return "it holds no Bazel."
    if not lock["pythons"] or [python for python in lock["pythons"] if type(python) != "string"]:
        return "pythons is {}, not a list of versions.".format(lock["pythons"])
    error = digest_error(lock["source"]["commit"], 40, "the commit") if lock["source"]["commit"] else None
    error = error or _files_error(lock["bazel"]["packages"], "bazel", False) or _files_error(lock["downloads"], "downloads", False)
    return error or _files_error(lock["packages"], "packages", True) or _files_error(lock["stock"], "stock", True)

def jax_lock_error(lock):
    """Returns the first mistake in decoded JSON, or None."""
    return first_error(lock, _content_error, "run //wheels:jax.lock -- --ref REF")
