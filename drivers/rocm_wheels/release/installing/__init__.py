"""Puts wheels in a Python environment of the host, wholly or not at all."""
