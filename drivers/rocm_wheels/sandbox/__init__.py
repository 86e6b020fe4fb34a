"""Assembles the build environment from locked packages, and runs commands in it with bubblewrap.

The code calls this environment a "rootfs", since it is the root file system that a build sees.
"""
