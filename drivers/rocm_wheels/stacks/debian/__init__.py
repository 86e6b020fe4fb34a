"""Locking and unpacking Debian packages."""
