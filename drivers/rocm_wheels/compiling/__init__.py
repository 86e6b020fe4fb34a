"""Wraps the compilers to cache compiles, limit how many run at once, and report where the time went."""
