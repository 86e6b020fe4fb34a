"""Stands in front of the compilers inside the root: limits parallelism, caches, and keeps a record.

This package is copied into the root and starts for every compiler call, so it imports nothing but
itself and light parts of the standard library.
"""
