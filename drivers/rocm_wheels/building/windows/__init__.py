"""Builds on Windows, which has no root: they run on the machine itself, in short folders."""
