"""Keeps the Python files that a build only copies out of its inputs, so that an edit to one does not rerun it."""
