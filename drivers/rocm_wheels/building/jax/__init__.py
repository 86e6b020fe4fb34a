"""Builds JAX's wheels with JAX's own Bazel, and locks what that downloads."""
