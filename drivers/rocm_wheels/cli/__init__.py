"""The `rocm-wheels` command, and the program that Bazel starts for each step."""
