"""Resolves, locks and downloads Debian packages."""
