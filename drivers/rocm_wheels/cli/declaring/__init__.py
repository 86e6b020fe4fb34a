"""Turns a requirement, a folder, an sdist or a git URL into a rocm_wheel target, for `build`, `init` and `add`."""
