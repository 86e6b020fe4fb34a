"""Runs a project's own Bazel inside the root, with pinned downloads and no network."""
