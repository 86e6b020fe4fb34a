"""Installs wheels into one of the user's Python environments. If that fails, the environment is restored."""
