"""The launcher, which runs in place of each compiler: it limits parallelism, caches, and records the call.

This package is copied into the build environment and starts for every call that server.py does not answer, so it
imports nothing but itself and light parts of the standard library.
"""
