"""Copies a developer's checkout for Bazel, without ever writing to it."""
