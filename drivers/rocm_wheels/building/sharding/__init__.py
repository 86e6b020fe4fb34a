"""Spreads a build's compiles over actions of their own, whose results fill its compile cache."""
