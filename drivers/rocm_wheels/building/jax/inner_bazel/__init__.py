"""Runs a project's own Bazel (the "inner" one) inside the build environment, with pinned downloads and no network."""
